// Each kernel runs as 64 work-items. It reads 256 integers from `in`, and writes to the 256 of `out`.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)
#define LANE int(threadIdx.x)

using Int4 = int __attribute__((ext_vector_type(4)));
using Half2 = _Float16 __attribute__((ext_vector_type(2)));

// Older compilers have no builtins for these.
#define INTRINSIC(name) __asm("llvm.amdgcn." name)
__device__ Int4 load4(Int4, int offset, int scalar, int) INTRINSIC("raw.buffer.load.v4i32");
__device__ char load_byte(Int4, int offset, int scalar, int) INTRINSIC("raw.buffer.load.i8");
__device__ int load_at(Int4, int index, int offset, int scalar, int) INTRINSIC("struct.buffer.load.i32");
__device__ void store4(Int4 value, Int4, int offset, int scalar, int) INTRINSIC("raw.buffer.store.v4i32");
__device__ int add(int value, Int4, int offset, int scalar, int) INTRINSIC("raw.buffer.atomic.add.i32");

// A buffer of so many bytes, or with a stride, of so many elements.
__device__ Int4 buffer(const void* base, int records, int stride = 0) {
#if WIDTH == 32
    int flags = 0x01027000 | (stride ? 1 : 3) << 28;
#else
    int flags = 0x00027000;
#endif
    return {int(long(base)), int(long(base) >> 32) | stride << 16, records, flags};
}

KERNEL(loads) { ((Int4*)out)[LANE] = load4(buffer(in, 4 * 102), LANE == 3 ? -1 : 16 * LANE, 0, 0); }
KERNEL(scalar_offset) { ((Int4*)out)[LANE] = load4(buffer(in, 4 * 102), 16 * LANE, 20, 0); }
KERNEL(no_format) { out[LANE] = load_byte(buffer(in, 64) & Int4{-1, -1, -1, ~0x7f000}, LANE, 0, 0); }
KERNEL(bytes) { out[LANE] = load_byte(buffer(in, 41), LANE, 0, 0); }
KERNEL(elements) { out[LANE] = load_at(buffer(in, 30, 12), LANE, 4, 0, 0); }
KERNEL(stores) { store4(((const Int4*)in)[LANE], buffer(out, 4 * 102), 16 * LANE, 0, 0); }
KERNEL(atomics) { out[64 + LANE] = add(in[LANE], buffer(out, 4 * 20), 4 * LANE, 0, 0); }

// Compare-and-swap, which fails for odd work-items. gfx11 orders its operands otherwise.
KERNEL(swaps) {
    __shared__ int slots[64];
    slots[LANE] = 100;
    __syncthreads();
    out[LANE] = atomicCAS(&slots[63 - LANE], 100 + LANE % 2, in[LANE]);
    __syncthreads();
    out[64 + LANE] = atomicExch(&slots[63 - LANE], 0);
    atomicCAS(&out[128 + LANE], -1 - LANE % 2, in[LANE]);
}

__device__ Int4 load_scalars(Int4, int offset, int) INTRINSIC("s.buffer.load.v4i32");
KERNEL(scalars) { ((Int4*)out)[LANE] = load_scalars(buffer(in, 4 * 6), 16, 0); }

#ifdef __gfx950__

KERNEL(swapped_rows) {
    auto by_16 = __builtin_amdgcn_permlane16_swap(in[LANE], in[64 + LANE], false, false);
    auto by_32 = __builtin_amdgcn_permlane32_swap(in[LANE], in[64 + LANE], false, false);
    for (int row = 0; row < 4; row++) out[64 * row + LANE] = (row < 2 ? by_16 : by_32)[row % 2];
}

#endif
#ifdef __gfx1201__

KERNEL(newer) {
    out[LANE] = __builtin_amdgcn_permlanex16_var(0, in[LANE], in[64 + LANE], false, false);
    int byte = ((const signed char*)in)[7 + blockIdx.x], half = ((const unsigned short*)in)[5];
    out[64 + LANE] = byte * half;
    out[128 + LANE] = __builtin_bit_cast(int, __builtin_amdgcn_sqrtf(49.f + blockIdx.y + blockIdx.z));
}

#endif
#ifdef __gfx942__

KERNEL(packed_bf16) {
    asm volatile("global_atomic_pk_add_bf16 %0, %1, off" :: "v"(out), "v"(0xc0003f80) : "memory");
}

#endif
#if WIDTH == 32

// 2 * 3 + 5 * -4 + 24, in each format.
#define DOT(row, name, a, b, c) \
    asm(name " %0, %1, %2, %3" : "+v"(out[64 * row + LANE]) : "v"(a), "v"(b), "v"(c))

KERNEL(dots) {
    DOT(0, "v_dot2_f32_bf16", 0x40a04000, 0xc0804040, 24.f);
    DOT(1, "v_dot2_f32_f16", 0x45004000, 0xc4004200, 24.f);
    // v_dot2_bf16_bf16 and v_dot2_f16_f16 v1, v2, v3, v4, which assemblers spell differently.
#define NARROW_DOT(row, word, a, b, c) \
    asm("v_mov_b32 v1, 0\n v_mov_b32 v2, %1\n v_mov_b32 v3, %2\n v_mov_b32 v4, %3\n" \
        ".long " word ", 0x04120702\n v_mov_b32 %0, v1" \
        : "=v"(out[64 * row + LANE]) : "s"(a), "s"(b), "s"(c) : "v1", "v2", "v3", "v4")
    NARROW_DOT(2, "0xd6670001", 0x40a04000, 0xc0804040, 0x41c0);
    NARROW_DOT(3, "0xd6660001", 0x45004000, 0xc4004200, 0x4e00);
}

KERNEL(rows) {
    const int row_xmask_5 = 0x165, row_share_3 = 0x153, reverse_8 = 01234567;
    int value = in[LANE];
    out[LANE] = __builtin_amdgcn_permlanex16(0, value, 0x89abcdef, 0x01234567, false, false);
    out[64 + LANE] = __builtin_amdgcn_update_dpp(0, value, row_xmask_5, 15, 15, false);
    out[128 + LANE] = __builtin_amdgcn_update_dpp(0, value, row_share_3, 15, 15, false);
    out[192 + LANE] = __builtin_amdgcn_mov_dpp8(value, reverse_8);
}

// As bits, since only new assemblers know `v1.h`.
#define ON_HALVES(row, code) \
    asm("v_mov_b32 v1, %1\n v_mov_b32 v2, %2\n" code "\n v_mov_b32 %0, v1" \
        : "=v"(out[64 * row + LANE]) : "v"(Half2{_Float16(LANE), 1}), "v"(Half2{2, 4}) : "v1", "v2")

// v_swap_b16 v1.h, v2.l
KERNEL(swapped_halves) { ON_HALVES(0, ".long 0x7f02cd02"); }

KERNEL(halves) {
    ON_HALVES(0, ".long 0x65030581");              // v_add_f16 v1.h, v1.h, v2.h
    ON_HALVES(1, ".long 0xd5324801, 0x02020501");  // v_add_f16_e64 v1.h, v1.h, v2.l
    ON_HALVES(2, ".long 0x7e021782");              // v_cvt_f32_f16 v1, v2.h
    // Each half reads what the other writes.
    ON_HALVES(3, "v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2");
}

#else

KERNEL(packed_sum) {
    asm volatile("s_wakeup");
    asm volatile("global_atomic_pk_add_f16 %0, %1, off" :: "v"(out), "v"(Half2{1, -2}) : "memory");
}

// Idioms of rocBLAS's assembly kernels.
KERNEL(high_half) {
    asm volatile("global_load_short_d16_hi %0, %1, off\n s_waitcnt vmcnt(0)" : "+v"(out[LANE]) : "v"(in + LANE));
}
KERNEL(lds_zeros) { asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)" : "=v"(out[LANE]) : "v"(0xf00000)); }

__device__ void load_into_lds(Int4, __attribute__((address_space(3))) void*, int size, int offset,
                              int scalar, int constant, int) INTRINSIC("raw.buffer.load.lds");

KERNEL(into_lds) {
    __shared__ int staged[128];
    load_into_lds(buffer(in, 4 * 50), (__attribute__((address_space(3))) void*)&staged[32], 4,
                  4 * (63 - LANE), 0, 8, 0);
    __syncthreads();
    out[LANE] = staged[34 + LANE];
}

#endif
