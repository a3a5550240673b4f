/* What the test programs use of NVIDIA's driver, so that they build with no toolkit. The stand-in includes this
 * after the real cuda.h, which checks it. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>

#define DRIVER_CONSTANTS(X) \
    X(CU_MEM_ATTACH_GLOBAL, 1) X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)

#define DRIVER_FUNCTIONS(X) \
    X(cuInit, unsigned) \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    X(cuDevicePrimaryCtxReset_v2, CUdevice) \
    X(cuCtxCreate_v2, CUcontext *, unsigned, CUdevice) \
    X(cuCtxDestroy_v2, CUcontext) \
    X(cuCtxSetCurrent, CUcontext) \
    X(cuCtxGetCurrent, CUcontext *) \
    X(cuCtxSynchronize, void) \
    X(cuMemcpy, CUdeviceptr, CUdeviceptr, size_t) \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t) \
    X(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned) \
    X(cuMemAllocAsync, CUdeviceptr *, size_t, CUstream) \
    X(cuMemFree_v2, CUdeviceptr) \
    X(cuMemHostAlloc, void **, size_t, unsigned) \
    X(cuMemFreeHost, void *) \
    X(cuMemGetAllocationGranularity, size_t *, const CUmemAllocationProp *, CUmemAllocationGranularity_flags) \
    X(cuMemAddressReserve, CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long) \
    X(cuMemCreate, CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long) \
    X(cuMemMap, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) \
    X(cuMemSetAccess, CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)

typedef struct { int type, handle_types, location_type, device; void *unused; long flags; } Properties;
typedef struct { int location_type, device, flags; } Permission;

#ifdef CUDA_VERSION
#define CONSTANT(name, value) _Static_assert(name == value, #name);
#define FUNCTION(name, ...) CUresult name(__VA_ARGS__);
DRIVER_FUNCTIONS(FUNCTION)
_Static_assert(sizeof(Properties) == sizeof(CUmemAllocationProp), "Properties");
_Static_assert(offsetof(Properties, device) == offsetof(CUmemAllocationProp, location.id), "Properties");
_Static_assert(sizeof(Permission) == sizeof(CUmemAccessDesc), "Permission");
_Static_assert(offsetof(Permission, flags) == offsetof(CUmemAccessDesc, flags), "Permission");
#else
#define CONSTANT(name, value) enum { name = value };
typedef unsigned CUresult, CUmemAllocationGranularity_flags;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef void *CUcontext, *CUstream;
typedef Properties CUmemAllocationProp;
typedef Permission CUmemAccessDesc;
#endif
DRIVER_CONSTANTS(CONSTANT)

#endif
