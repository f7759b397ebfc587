__device__ unsigned counter[2] = {5, 6};
__device__ unsigned table[100];
__constant__ float factor = 3;

static __device__ unsigned index_of_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void nothing() {}

extern "C" __global__ void store(unsigned* out, unsigned value, unsigned n) {
    unsigned i = index_of_thread();
    if (i < n) out[i] = value;
}

extern "C" __global__ void mix(const unsigned* in, unsigned* out, unsigned k, unsigned n) {
    unsigned i = index_of_thread();
    if (i < n) out[i] = out[i] * 3 + in[i] + k;
}

extern "C" __global__ void count(float* out) {
    counter[0] += counter[1];
    *out = factor;
}

struct Wide { double a; unsigned b[4]; };

extern "C" __global__ void widths(unsigned char a, Wide b, unsigned short c, unsigned long long d,
                                  unsigned long long* out, const unsigned* maybe) {
    out[0] = a;
    out[1] = b.b[3];
    out[2] = c;
    out[3] = d;
    out[4] = maybe == nullptr;
}

extern "C" __global__ void place(unsigned* out) {
    unsigned x = index_of_thread();
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
    out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = x + 10 * y + 100 * z;
}

extern "C" __global__ __launch_bounds__(128) void shared(unsigned* out) {
    __shared__ unsigned fixed[256];
    extern __shared__ unsigned more[];
    fixed[threadIdx.x] = threadIdx.x;
    more[threadIdx.x] = 1000;
    __syncthreads();
    out[threadIdx.x] = fixed[blockDim.x - 1 - threadIdx.x] + more[0];
}
