// <stddef.h> and <cstddef>.
#ifndef __ROCM_SAFE_STDDEF_H
#define __ROCM_SAFE_STDDEF_H
#pragma clang system_header

typedef __SIZE_TYPE__ size_t;
// hiprtc has had its own since 6.0.
#if HIP_VERSION_MAJOR < 6 || __HIP_NO_STD_DEFS__
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#endif
typedef decltype(nullptr) nullptr_t;
typedef struct alignas(16) {
    char __bytes[32];
} max_align_t;

namespace std {
using ::size_t; using ::ptrdiff_t; using ::nullptr_t; using ::max_align_t;
#if __cplusplus >= 201703L
enum class byte : unsigned char {};
#endif
}

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

#endif
