// Textbook kernels, for blocks of 256 threads.
#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define I (blockIdx.x * 256 + threadIdx.x)

KERNEL dot(const float* x, const float* y, float* out, unsigned n) {
    __shared__ float sums[256];
    sums[T] = I < n ? x[I] * y[I] : 0;
    __syncthreads();
    for (unsigned step = 128; step != 0; step /= 2) {
        if (T < step) sums[T] += sums[T + step];
        __syncthreads();
    }
    if (T == 0) atomicAdd(&out[0], sums[0]);
}

KERNEL histogram(const unsigned* x, unsigned* out, unsigned n) {
    __shared__ unsigned bins[100];
    if (T < 100) bins[T] = 0;
    __syncthreads();
    if (I < n) atomicAdd(&bins[x[I] % 100], 1);
    __syncthreads();
    if (T < 100) atomicAdd(&out[T], bins[T]);
}

KERNEL scan(const float* x, float* out, unsigned n) {
    __shared__ float sums[256];
    sums[T] = I < n ? x[I] : 0;
    for (unsigned step = 1; step != 256; step *= 2) {
        __syncthreads();
        float left = T >= step ? sums[T - step] : 0;
        __syncthreads();
        sums[T] += left;
    }
    if (I < n) out[I] = sums[T];
}

KERNEL compact(const unsigned* x, unsigned* out, unsigned* count, unsigned n) {
    if (I < n && x[I] % 2) out[atomicAdd(&count[0], 1) % n] = x[I];
}

// Square matrices of at most 48 rows, by 9 blocks.
KERNEL product(const float* a, const float* b, float* c, unsigned n) {
    __shared__ float left[16][16], right[16][16];
    unsigned x = T % 16, y = T / 16, row = blockIdx.x / 3 * 16 + y, column = blockIdx.x % 3 * 16 + x;
    float sum = 0;
    for (unsigned tile = 0; tile != 48; tile += 16) {
        left[y][x] = row < n && tile + x < n ? a[row * n + tile + x] : 0;
        right[y][x] = tile + y < n && column < n ? b[(tile + y) * n + column] : 0;
        __syncthreads();
        for (unsigned k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}
