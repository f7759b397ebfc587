// Each kernel has one bug if `bug` is true, and is right otherwise. A comment with the kernel's name
// marks each line that the report must give.
//
// They run as 4 blocks of 256 threads. `x` and `y` have `n` elements, and `x[i]` is `i + 1`.
#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y, int n, int bug)
#define T int(threadIdx.x)
#define I int(blockIdx.x * 256 + threadIdx.x)

KERNEL(past_the_end) {
    if (I < n + bug) y[I] = 1;  // past_the_end
}

KERNEL(before_the_start) {
    if (I >= 1 - bug && I < n) y[I] = y[I] + 0 * x[I - 1];  // before_the_start
}

// The test frees `x` first if `bug` is true.
KERNEL(after_free) {
    if (I < n) y[I] = x[I];  // after_free
}

KERNEL(shared_overrun) {
    __shared__ float tile[250];
    if (T < 250 + bug) tile[T] = x[T];  // shared_overrun
    __syncthreads();
    if (I < n) y[I] = tile[T / 2];
}

KERNEL(shared_unwritten) {
    __shared__ float tile[256];
    if (T < 256 - bug) tile[T] = x[T];
    __syncthreads();
    if (I < n) y[I] = tile[255 - T];  // shared_unwritten
}

KERNEL(missing_barrier) {
    __shared__ float tile[256];
    tile[T] = x[T];  // missing_barrier
    if (!bug) __syncthreads();
    if (I < n) y[I] = tile[255 - T];  // missing_barrier
}

KERNEL(waves_race) {
    if (blockIdx.x != 0) return;
    y[T] = x[T];  // waves_race
    if (!bug) __syncthreads();
    y[256 + T] = y[255 - T];  // waves_race
}

KERNEL(blocks_race) {
    if (T == 0 && bug) y[0] += x[blockIdx.x];  // blocks_race
    if (T == 1 && !bug) atomicAdd(y + 1, x[blockIdx.x]);
}
