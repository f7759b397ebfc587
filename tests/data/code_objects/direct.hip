// Kernels for the tests of direct dispatch.

// The result depends on the order of the dispatches.
extern "C" __global__ void mix(const unsigned* in, unsigned* out, unsigned salt, unsigned n) {
    if (threadIdx.x < n) out[threadIdx.x] = out[threadIdx.x] * 31 + in[threadIdx.x] + salt;
}

// The last thread reports the sizes, and what the first of its block left in shared memory.
extern "C" __global__ void shape(unsigned* out, unsigned last) {
    __shared__ volatile unsigned fixed[3];
    extern __shared__ volatile unsigned dynamic[];
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) fixed[2] = 77, dynamic[0] = 0, dynamic[last] = 88;
    __syncthreads();
    if (blockIdx.x + 1 < gridDim.x || blockIdx.y + 1 < gridDim.y || blockIdx.z + 1 < gridDim.z) return;
    if (threadIdx.x + 1 < blockDim.x || threadIdx.y + 1 < blockDim.y || threadIdx.z + 1 < blockDim.z) return;
    out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
    out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
    out[6] = fixed[2], out[7] = dynamic[last];
}

struct Wide { unsigned words[4096]; };

extern "C" __global__ void wide(char first, Wide wide, unsigned* out) {
    *out = *out * 31 + first + wide.words[0] + wide.words[4095];
}

__device__ __noinline__ unsigned triangle(unsigned n) {
    volatile unsigned kept = n;
    return n ? triangle(n - 1) + kept : 0;
}

extern "C" __global__ void recurse(unsigned* out, unsigned n) { *out = triangle(n); }

extern "C" __global__ void trap(const unsigned* in, unsigned* out) {
    if (*in) __builtin_trap();
    *out = 1;
}
