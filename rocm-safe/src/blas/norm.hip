// The Euclidean norm by Blue's algorithm, which reference BLAS uses too. Squares that would
// underflow or overflow are scaled by a power of two, and summed apart from the others.

constexpr int THREADS = 256;

struct Sums {
    double small, medium, big;

    __device__ void add(const Sums& other) {
        small += other.small;
        medium += other.medium;
        big += other.big;
    }

    // The square of any float is well within the range of a double.
    __device__ void add(float x) { medium += double(x) * x; }

    __device__ void add(double x) {
        double size = __builtin_fabs(x);
        if (size > 0x1p486) big += (size * 0x1p-538) * (size * 0x1p-538);
        else if (size < 0x1p-511) small += (size * 0x1p537) * (size * 0x1p537);
        else medium += size * size;  // A NaN ends up here.
    }

    __device__ double root() const {
        if (big > 0) return __builtin_sqrt(big + medium * 0x1p-538 * 0x1p-538) * 0x1p538;
        if (medium != 0) return __builtin_sqrt(medium + small * 0x1p-537 * 0x1p-537);
        return __builtin_sqrt(small) * 0x1p-537;
    }
};

// This block's share of `len` elements. Only thread 0 gets the total. The order of the additions is
// fixed, so every run gives the same bits.
template <class T> __device__ Sums block_sums(const T* x, long len, long stride) {
    __shared__ Sums shared[THREADS];
    Sums own = {};
    for (long i = blockIdx.x * THREADS + threadIdx.x; i < len; i += gridDim.x * THREADS)
        own.add(x[i * stride]);
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) shared[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) own.add(shared[threadIdx.x + half]);
    }
    return own;
}

#define KERNELS(T, suffix)                                                                         \
    extern "C" __global__ __launch_bounds__(THREADS) void rocm_safe_squares_##suffix(              \
        const T* x, long len, long stride, Sums* partial) {                                        \
        Sums sums = block_sums(x, len, stride);                                                    \
        if (threadIdx.x == 0) partial[blockIdx.x] = sums;                                          \
    }                                                                                              \
    extern "C" __global__ __launch_bounds__(THREADS) void rocm_safe_root_##suffix(                 \
        const Sums* partial, long len, long stride, T* result) {                                   \
        Sums sums = block_sums(partial, len, stride);                                              \
        if (threadIdx.x == 0) *result = sums.root();                                               \
    }

KERNELS(float, f32)
KERNELS(double, f64)
