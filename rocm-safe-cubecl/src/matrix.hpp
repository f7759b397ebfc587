// The 16 x 16 x 16 matrix operations that CubeCL's generator calls, under the names that it uses,
// which are rocWMMA's. With these, a user's machine needs no development package.
#pragma once

namespace rocwmma {

struct matrix_a {};
struct matrix_b {};
struct accumulator {};
enum layout_t { mem_row_major, mem_col_major };
struct row_major { static constexpr layout_t value = mem_row_major; };
struct col_major { static constexpr layout_t value = mem_col_major; };

// Lane L holds a part of row L % 16 of A, and of column L % 16 of B and of the accumulator. Its
// element i is at `depth(L / 16, i)` along A and B, and in row `sum_row(L / 16, i)`.
#if defined(__GFX11__)
constexpr int INPUTS = 16, SUMS = 8;
__device__ inline int depth(int, int i) { return i; }
__device__ inline int sum_row(int group, int i) { return 2 * i + group; }
#define ROCM_SAFE_F16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c)
#define ROCM_SAFE_BF16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c)
#else
#if defined(__GFX12__)
constexpr int INPUTS = 8, SUMS = 8;
#define ROCM_SAFE_F16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)
#define ROCM_SAFE_BF16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c)
#else
constexpr int INPUTS = 4, SUMS = 4;
#define ROCM_SAFE_F16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define ROCM_SAFE_BF16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
#endif
__device__ inline int depth(int group, int i) { return INPUTS * group + i; }
__device__ inline int sum_row(int group, int i) { return SUMS * group + i; }
#endif

// The element type that the instructions take for a T of so many bytes.
template <class T, int = sizeof(T)> struct Operand { using Type = T; };
template <class T> struct Operand<T, 2> { using Type = short; };
template <> struct Operand<__half, 2> { using Type = _Float16; };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
    static_assert(M == 16 && N == 16 && K == 16, "only 16 x 16 x 16 matrices are supported");
    static constexpr int num_elements = __is_same(Use, accumulator) ? SUMS : INPUTS;
    T x[num_elements];

    // The generator's manual `mma` passes fragments straight to the instruction.
    using Vector = typename Operand<T>::Type __attribute__((ext_vector_type(num_elements)));
    __device__ operator Vector() const {
        Vector vector;
        __builtin_memcpy(&vector, x, sizeof x);
        return vector;
    }
    __device__ void operator=(Vector vector) { __builtin_memcpy(x, &vector, sizeof x); }
    __device__ T operator[](int i) const { return x[i]; }

    // Where this lane's element i is in memory.
    __device__ static size_t offset(int i, size_t stride, layout_t layout) {
        int lane = __lane_id(), fixed = lane % 16;
        int moving = __is_same(Use, accumulator) ? sum_row(lane / 16, i) : depth(lane / 16, i);
        bool lines_are_fixed = __is_same(Use, matrix_a) == (layout == mem_row_major);
        return lines_are_fixed ? fixed * stride + moving : moving * stride + fixed;
    }
};

template <class Fragment, class T>
__device__ inline void fill_fragment(Fragment& fragment, T value) {
    for (auto& element : fragment.x) element = value;
}

template <class Fragment, class T>
__device__ inline void load_matrix_sync(Fragment& to, const T* from, size_t stride, layout_t layout) {
    // CubeCL declares a `bf16` accumulator as `f16`, so this copies bits and does not convert.
    static_assert(sizeof(T) == sizeof(to.x[0]), "the fragment and the memory differ in type");
#pragma unroll
    for (int i = 0; i < Fragment::num_elements; i++)
        __builtin_memcpy(&to.x[i], from + Fragment::offset(i, stride, layout), sizeof(T));
}

template <class Use, class E, class Layout, class T>
__device__ inline void load_matrix_sync(fragment<Use, 16, 16, 16, E, Layout>& to, const T* from, size_t stride) {
    load_matrix_sync(to, from, stride, Layout::value);
}

template <class Fragment, class T>
__device__ inline void store_matrix_sync(T* to, const Fragment& from, size_t stride, layout_t layout) {
#pragma unroll
    for (int i = 0; i < Fragment::num_elements; i++) to[Fragment::offset(i, stride, layout)] = from.x[i];
}

template <class D, class T, class LayoutA, class LayoutB, class C>
__device__ inline void mma_sync(D& d, const fragment<matrix_a, 16, 16, 16, T, LayoutA>& a,
                                const fragment<matrix_b, 16, 16, 16, T, LayoutB>& b, const C& c) {
    static_assert(sizeof(T) == 2, "only f16 and bf16 matrices can be multiplied");
    using Sums = float __attribute__((ext_vector_type(SUMS)));
    Sums sums;
#pragma unroll
    for (int i = 0; i < SUMS; i++) sums[i] = float(c.x[i]);
    if constexpr (__is_same(T, __half)) sums = ROCM_SAFE_F16(a, b, sums);
    else sums = ROCM_SAFE_BF16(a, b, sums);
#pragma unroll
    for (int i = 0; i < SUMS; i++) d.x[i] = float(sums[i]);
}

}  // namespace rocwmma
