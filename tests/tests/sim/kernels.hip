// Each kernel reads 1024 integers from `in`, and writes to the 1024 zeros of `out`.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// The square of a 32 x 32 matrix, in tiles of 16 x 16.
KERNEL(square) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int tile = 0; tile < 32; tile += 16) {
        left[y][x] = in[row * 32 + tile + x];
        right[y][x] = in[(tile + y) * 32 + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    out[row * 32 + column] = sum;
}

// On a Radeon, a shuffle reaches only 32 lanes, even in a wave of 64.
#ifdef __GFX11__
#define SPAN 32
#else
#define SPAN WIDTH
#endif

// The sum of all, by shuffles and then through LDS.
KERNEL(total) {
    __shared__ int waves[256 / SPAN];
    int sum = in[INDEX];
    for (int step = SPAN / 2; step > 0; step /= 2) sum += __shfl_down(sum, step, SPAN);
    if (threadIdx.x % SPAN == 0) waves[threadIdx.x / SPAN] = sum;
    __syncthreads();
    if (threadIdx.x < 256 / SPAN) atomicAdd(out, waves[threadIdx.x]);
}

// How often each value occurs; then the largest, and the sum by way of a float.
KERNEL(histogram) {
    __shared__ int bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[in[INDEX]], 1);
    __syncthreads();
    atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
    atomicMax(&out[256], in[INDEX]);
    atomicAdd(reinterpret_cast<float*>(&out[257]), float(in[INDEX]));
}

// The value of the lane before in the row of 16, plus the wave's count of odd values.
KERNEL(neighbour) {
    int value = in[INDEX];
    const int row_shr_1 = 0x111;
    out[INDEX] = __builtin_amdgcn_update_dpp(-1, value, row_shr_1, 15, 15, false) + __popcll(__ballot(value & 1));
}

__device__ __noinline__ void insert(int* sorted, int length, int value) {
    for (; length > 0 && sorted[length - 1] > value; length--) sorted[length] = sorted[length - 1];
    sorted[length] = value;
}

// The median of the 9 values from here on, sorted in private memory by a real call.
KERNEL(median) {
    int sorted[9];
    for (int k = 0; k < 9; k++) insert(sorted, k, in[(INDEX + k) % 1024]);
    out[INDEX] = sorted[4];
}

// Small arrays are indexed in registers, and large ones in private memory.
template <int N> __device__ int pick(const int* in) {
    int values[N];
    for (int k = 0; k < N; k++) values[k] = in[k] * INDEX;
    values[in[INDEX] % N] += 1;
    return values[INDEX % N];
}

KERNEL(arrays) { out[INDEX] = pick<16>(in) + pick<200>(in); }
