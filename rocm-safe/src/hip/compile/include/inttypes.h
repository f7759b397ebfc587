// <inttypes.h> and <cinttypes>.
#ifndef __ROCM_SAFE_INTTYPES_H
#define __ROCM_SAFE_INTTYPES_H
#pragma clang system_header

#include <stdint.h>

#if HIP_VERSION_MAJOR < 7
#define __ROCM_SAFE_64 "ll"
#else
#define __ROCM_SAFE_64 "l"
#endif

#define PRId8 "d"
#define PRId16 "d"
#define PRId32 "d"
#define PRId64 __ROCM_SAFE_64 "d"
#define PRIdPTR "l" "d"
#define PRIi8 "i"
#define PRIi16 "i"
#define PRIi32 "i"
#define PRIi64 __ROCM_SAFE_64 "i"
#define PRIiPTR "l" "i"
#define PRIu8 "u"
#define PRIu16 "u"
#define PRIu32 "u"
#define PRIu64 __ROCM_SAFE_64 "u"
#define PRIuPTR "l" "u"
#define PRIx8 "x"
#define PRIx16 "x"
#define PRIx32 "x"
#define PRIx64 __ROCM_SAFE_64 "x"
#define PRIxPTR "l" "x"
#define PRIX8 "X"
#define PRIX16 "X"
#define PRIX32 "X"
#define PRIX64 __ROCM_SAFE_64 "X"
#define PRIXPTR "l" "X"

#endif
