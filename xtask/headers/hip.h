#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>
#include <hip/hip_gl_interop.h>
#include <hip/hiprtc.h>

/* The header renames these to their R0600 forms. The symbols themselves keep the old layout. */
#undef hipGetDeviceProperties
#undef hipChooseDevice
hipError_t hipGetDeviceProperties(hipDeviceProp_tR0000 *prop, int device);
hipError_t hipChooseDevice(int *device, const hipDeviceProp_tR0000 *prop);

/* Exported with C linkage, but declared only for C++ or not at all. */
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t global_x, uint32_t global_y,
                                    uint32_t global_z, uint32_t local_x, uint32_t local_y,
                                    uint32_t local_z, size_t shared_bytes, hipStream_t stream,
                                    void **params, void **extra, hipEvent_t start, hipEvent_t stop,
                                    uint32_t flags);
hipError_t hipHccModuleLaunchKernel(hipFunction_t function, uint32_t global_x, uint32_t global_y,
                                    uint32_t global_z, uint32_t local_x, uint32_t local_y,
                                    uint32_t local_z, size_t shared_bytes, hipStream_t stream,
                                    void **params, void **extra, hipEvent_t start, hipEvent_t stop);
typedef int (*hipTracerCallback_t)(uint32_t domain, uint32_t operation, void *data);
void hipRegisterTracerCallback(hipTracerCallback_t callback);
const char *hipGetCmdName(unsigned operation);
