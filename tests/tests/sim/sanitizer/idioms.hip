// Right kernels that a simpler check would report. Each runs as 4 blocks of 256 threads, on 1024
// zeros, and leaves 1024 in `y[0]`.
#define KERNEL(name) extern "C" __global__ void name(int* y)
#define T int(threadIdx.x)
#define I int(blockIdx.x * 256 + threadIdx.x)

KERNEL(same_value) {
    __shared__ int table[8];
    table[T % 8] = 1020 + T % 8 + y[1];
    __builtin_amdgcn_wave_barrier();
    y[0] = table[4 + y[1]];
}

KERNEL(lockstep) {
    __shared__ volatile int sums[256];
    sums[T] = 1;
    __syncthreads();
    for (int step = 128; step >= 32; step /= 2) {
        if (T < step) sums[T] += sums[T + step];
        __syncthreads();
    }
    if (T < 16) for (int step = 16; step > 0; step /= 2) sums[T] += sums[T + step];
    if (T == 0) atomicAdd(y, sums[0]);
}

// Neighbouring bytes belong to different waves and blocks.
KERNEL(bytes) {
    __shared__ char flags[256];
    flags[T % 64 * 4 + T / 64] = 1;
    ((char*)(y + 1))[T * 4 + blockIdx.x] = T;
    __syncthreads();
    atomicAdd(y, flags[T]);
}

KERNEL(padding) {
    struct alignas(16) Padded { long long wide; int narrow; };
    __shared__ Padded items[256];
    items[T].wide = T, items[T].narrow = 1;
    __syncthreads();
    if (blockIdx.x == 0) ((Padded*)y)[1 + T % 128] = items[T % 128];
    atomicAdd(y, items[255 - T].narrow);
}

KERNEL(compare_and_swap) {
    int old = *y, expected;
    do old = atomicCAS(y, expected = old, old + 1); while (old != expected);
}

KERNEL(exchange) {
    atomicExch(y + 1, I);
    atomicMax(y, I + 1);
}

KERNEL(lock) {
    if (T % 64 != 0) return;
    while (atomicCAS(y + 1, 0, 1) != 0) {}
    __threadfence();
    *y += 64;
    __threadfence();
    __hip_atomic_store(y + 1, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

// The block that finishes last adds up what the others wrote.
KERNEL(last_block) {
    __shared__ bool is_last;
    if (T == 255) y[2 + blockIdx.x] = 256;
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicAdd(y + 1, 1) == 3;
    __syncthreads();
    if (is_last && T == 100) y[0] = y[2] + y[3] + y[4] + y[5];
}

// Each block waits for the one before it.
KERNEL(chain) {
    if (T != 0) return;
    while (__hip_atomic_load(y + 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != blockIdx.x) {}
    *y += 256;
    __hip_atomic_store(y + 1, blockIdx.x + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

template <int producer> __device__ void hand_over(int* y) {
    __shared__ int value, ready;
    if (T == 0) ready = 0;
    __syncthreads();
    if (T == producer) {
        value = 256 + y[1];
        __hip_atomic_store(&ready, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
    if (T == 128) {
        while (!__hip_atomic_load(&ready, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP)) {}
        atomicAdd(y, value);
    }
}
KERNEL(flag_from_earlier_wave) { hand_over<0>(y); }
KERNEL(flag_from_later_wave) { hand_over<255>(y); }

__device__ int variable[4] = {256, 256, 256, 256};
KERNEL(variables) {
    if (T == 0) atomicAdd(y, variable[blockIdx.x]++);
}
