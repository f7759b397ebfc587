#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define NINETY_NINE(f) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) \
    TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4) TEN(f, 5) TEN(f, 6) TEN(f, 7) TEN(f, 8) TEN(f, 9)

// Every third argument is a buffer, and the others are values of two widths.
template <int kind> struct Of;
template <> struct Of<0> { using Type = const unsigned*; };
template <> struct Of<1> { using Type = unsigned short; };
template <> struct Of<2> { using Type = unsigned long long; };
static __device__ unsigned get(const unsigned* pointer) { return *pointer; }
static __device__ unsigned get(unsigned long long value) { return value; }

#define DECLARE(n) , Of<n % 3>::Type a##n
#define STORE(n) out[n] = get(a##n);
extern "C" __global__ void hundred(unsigned* out NINETY_NINE(DECLARE)) { NINETY_NINE(STORE) }

extern "C" __global__ void optional(bool flag, const unsigned* in, unsigned* spare, unsigned* out) {
    out[0] = flag ? 7 : 3;
    out[1] = in ? *in : 99;
    if (spare) *spare = 5;
}

struct Copy { const unsigned* from; unsigned* to; };

extern "C" __global__ void copy_by_struct(Copy copy) { *copy.to = *copy.from; }

extern "C" __global__ void sum_by_table(const unsigned* const* table, unsigned* out) {
    *out = *table[0] + *table[1];
}

struct Odd { unsigned char bytes[11]; };

extern "C" __global__ void odd_sizes(Odd a, unsigned char b, Odd c, unsigned* out) {
    out[0] = a.bytes[10];
    out[1] = b;
    out[2] = c.bytes[0];
    out[3] = c.bytes[10];
}

extern "C" __global__ void halves(_Float16* x, _Float16 k, unsigned short brain, float* out) {
    x[threadIdx.x] *= k;
    *out = __builtin_bit_cast(float, unsigned(brain) << 16);
}
