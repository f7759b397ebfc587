// The source of the code objects in this directory.
struct Pair { double a; char b; };

__device__ int table[5] = {1, 2, 3, 4, 5};
__device__ int* cursor = table;
__device__ float zeroed[100];
__constant__ double scale = 2.0;

extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ __launch_bounds__(128) void reverse(int* data, char step, Pair pair) {
    __shared__ int tile[128];
    tile[threadIdx.x] = data[threadIdx.x] + *cursor + step;
    __syncthreads();
    data[threadIdx.x] = tile[127 - threadIdx.x] * scale + pair.a + zeroed[threadIdx.x];
}
