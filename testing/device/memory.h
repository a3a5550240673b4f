/* Loads the driver as a CUDA program does, and allocates memory of each kind. */
#ifndef MEMORY_H
#define MEMORY_H

#include "../../crates/system-tests/tests/programs/check.h"
#include "driver.h"

#include <dlfcn.h>

#define POINTER(name, ...) static CUresult (*name)(__VA_ARGS__);
DRIVER_FUNCTIONS(POINTER)
#define CUDA(call) EXPECT(call, 0)

typedef enum { HOST, DEVICE, MANAGED, PINNED, STREAM_ORDERED, VIRTUAL, OWN_CONTEXT, KINDS } Kind;
static const char *const KIND_NAMES[] = {"host", "device", "managed", "pinned", "stream-ordered", "virtual", "own-context"};

static CUcontext primary_context, own_context;

static inline void start_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver, "%s", dlerror());
#define FIND(name, ...) CHECK(name = dlsym(driver, #name));
    DRIVER_FUNCTIONS(FIND)
    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&primary_context, 0));
    CUDA(cuCtxSetCurrent(primary_context));
}

static inline Kind kind_named(const char *name) {
    for (Kind kind = 0; kind < KINDS; kind++)
        if (!strcmp(name, KIND_NAMES[kind])) return kind;
    check_failed(__FILE__, __LINE__, "no such kind of memory", " %s", name);
}

/* One range over several physical chunks. What is returned starts just before the end of the first. */
static inline CUdeviceptr allocate_virtual(size_t bytes) {
    Properties properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location_type = CU_MEM_LOCATION_TYPE_DEVICE};
    Permission permission = {CU_MEM_LOCATION_TYPE_DEVICE, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    size_t chunk;
    CUDA(cuMemGetAllocationGranularity(&chunk, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size_t size = (bytes / chunk + 2) * chunk;
    CUDA(cuMemAddressReserve(&start, size, 0, 0, 0));
    for (size_t at = 0; at < size; at += chunk) {
        CUmemGenericAllocationHandle physical;
        CUDA(cuMemCreate(&physical, chunk, &properties, 0));
        CUDA(cuMemMap(start + at, chunk, 0, physical, 0));
    }
    CUDA(cuMemSetAccess(start, size, &permission, 1));
    return start + chunk - 256;
}

static inline void *allocate(Kind kind, size_t bytes) {
    CUdeviceptr address = 0;
    if (kind == HOST) return malloc(bytes);
    if (kind == OWN_CONTEXT && !own_context) CUDA(cuCtxCreate_v2(&own_context, 0, 0));
    CUDA(cuCtxSetCurrent(kind == OWN_CONTEXT ? own_context : primary_context));
    if (kind == DEVICE || kind == OWN_CONTEXT) CUDA(cuMemAlloc_v2(&address, bytes));
    if (kind == MANAGED) CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    if (kind == PINNED) CUDA(cuMemHostAlloc((void **)&address, bytes, 0));
    if (kind == STREAM_ORDERED) CUDA(cuMemAllocAsync(&address, bytes, NULL));
    if (kind == VIRTUAL) address = allocate_virtual(bytes);
    CUDA(cuCtxSynchronize());
    CUDA(cuCtxSetCurrent(primary_context));
    return (void *)address;
}

/* Copies between any two kinds, and waits for the end. */
static inline void copy(void *to, const void *from, size_t bytes) {
    CUDA(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, bytes));
    CUDA(cuCtxSynchronize());
}

#endif
