#define ROCBLAS_BETA_FEATURES_API
#include <rocblas/rocblas.h>

/* Gone from the newest headers, but a product of 8-bit integers needs it before ROCm 6.0. */
rocblas_status rocblas_query_int8_layout_flag(rocblas_handle handle, rocblas_gemm_flags *flag);
