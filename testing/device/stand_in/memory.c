/* Allocations. A device address is mapped with no access, and its bytes lie elsewhere, in a file that other
 * processes can open. The kernel soon gives a freed address out again, but a part of that file is never reused. */
#define _GNU_SOURCE
#include "stand_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CHUNK = 2 << 20 };

typedef enum { PLAIN, MANAGED, PINNED, POOLED, VIRTUAL, IMPORTED } Kind;

typedef struct Allocation {
    Kind kind;
    CUdeviceptr start;
    size_t size, mapped_size;
    char *bytes;
    off_t position;
    unsigned long long id;
    CUcontext context;
    int device;
    struct Allocation *next;
} Allocation;

typedef struct { int process, file; off_t position; size_t size; } Handle;

static Allocation *allocations;
static Allocation mirror = {VIRTUAL, MIRROR, MIRROR, MIRROR, .id = 1};
static int file = -1;
static long pinned_bytes;

static Allocation *find(CUdeviceptr address) {
    if (address >> 55 == 1) return &mirror;
    Allocation *it = allocations;
    while (it && address - it->start >= it->size) it = it->next;
    return it;
}

static CUdeviceptr add(Kind kind, size_t size, int from_file, off_t position) {
    static unsigned long long last_id = 1;
    Allocation *it = malloc(sizeof *it);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, from_file, position);
    char *start = kind == PINNED ? bytes : mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED || start == MAP_FAILED) broken_rule("there is no room for %zu bytes", size);
    CUcontext context = kind == POOLED || kind == VIRTUAL ? NULL : current_context();
    *it = (Allocation){kind, (CUdeviceptr)start, size, kind == VIRTUAL ? 0 : size, bytes, position, ++last_id, context,
                       current_context()->device, allocations};
    allocations = it;
    return it->start;
}

static CUresult allocate(Kind kind, CUdeviceptr *address, size_t size) {
    static off_t end;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (file < 0) file = memfd_create("stand-in GPU", MFD_CLOEXEC);
    off_t position = end;
    if (ftruncate(file, end += (size / CHUNK + 1) * CHUNK)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = add(kind, size, file, position);
    if (kind == PINNED && (pinned_bytes += size) > counts.most_pinned_bytes) counts.most_pinned_bytes = pinned_bytes;
    return CUDA_SUCCESS;
}

static void release(Allocation *it) {
    Allocation **link = &allocations;
    while (*link != it) link = &(*link)->next;
    *link = it->next;
    if (it->kind != IMPORTED) fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, it->position, it->size);
    if (it->kind == PINNED) pinned_bytes -= it->size;
    else munmap((void *)it->start, it->size);
    munmap(it->bytes, it->size);
    free(it);
}

static CUresult release_at(CUdeviceptr address, unsigned kinds) {
    Allocation *it = find(address);
    if (!it || it->start != address || !(kinds >> it->kind & 1)) return CUDA_ERROR_INVALID_VALUE;
    release(it);
    return CUDA_SUCCESS;
}

void free_memory_of(CUcontext context) {
    for (Allocation *it = allocations, *next; it; it = next) {
        next = it->next;
        if (it->context == context) release(it);
    }
}

char *reach(CUdeviceptr address, size_t len) {
    Allocation *it = find(address);
    if (!it) return (char *)address;
    return address - it->start + len <= it->mapped_size ? (char *)((uintptr_t)it->bytes + (address - it->start)) : NULL;
}

int is_pageable(CUdeviceptr address) { return !find(address); }

char *reach_from_kernel(CUcontext context, CUdeviceptr address, size_t len) {
    Allocation *it = find(address);
    int is_reachable = it && (it->kind == PINNED || (it->context ? it->context == context : it->device == context->device));
    if (!is_reachable || address % len || !reach(address, len)) broken_rule("a kernel touches %zu bytes at %#llx", len, address);
    return reach(address, len);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address) {
    LOCKED;
    Allocation *found = find(address), it = found ? *found : (Allocation){.device = CU_DEVICE_INVALID};
    for (unsigned i = 0; i < count; i++) {
#define ANSWER(name, type, value) case CU_POINTER_ATTRIBUTE_##name: *(type *)answers[i] = value; break
        switch (attributes[i]) {
            ANSWER(MEMORY_TYPE, unsigned, !found ? 0 : it.kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
            ANSWER(IS_MANAGED, unsigned, it.kind == MANAGED);
            ANSWER(CONTEXT, CUcontext, it.context);
            ANSWER(DEVICE_ORDINAL, int, it.device);
            ANSWER(BUFFER_ID, unsigned long long, it.id);
            ANSWER(RANGE_START_ADDR, CUdeviceptr, it.start);
            ANSWER(RANGE_SIZE, size_t, it.size);
            ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, found && it.kind == PLAIN);
            default: return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    return allocate(PLAIN, address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    IN_CONTEXT;
    return allocate(MANAGED, address, size);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    IN_CONTEXT;
    return allocate(POOLED, address, size);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    IN_CONTEXT;
    return allocate(PINNED, (CUdeviceptr *)address, size);
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    return release_at(address, 1 << PLAIN | 1 << MANAGED | 1 << POOLED);
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    return release_at((CUdeviceptr)address, 1 << PINNED);
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags which) {
    return *size = CHUNK, CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    IN_CONTEXT;
    return size % CHUNK ? CUDA_ERROR_INVALID_VALUE : allocate(VIRTUAL, address, size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *physical, size_t size, const CUmemAllocationProp *properties, unsigned long long flags) {
    *physical = size;
    return size % CHUNK ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* A range is mapped from its start on. */
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle physical, unsigned long long flags) {
    LOCKED;
    Allocation *it = find(address);
    if (!it || it->kind != VIRTUAL || address != it->start + it->mapped_size || size != physical) return CUDA_ERROR_INVALID_VALUE;
    it->mapped_size += size;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *permissions, size_t count) {
    LOCKED;
    return reach(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    IN_CONTEXT;
    Allocation *it = find(address);
    if (!it || it->kind != PLAIN || it->context != current_context()) return CUDA_ERROR_INVALID_VALUE;
    memcpy(handle, &(Handle){getpid(), file, it->position, it->size}, sizeof(Handle));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags) {
    IN_CONTEXT;
    Handle handle;
    char path[64];
    memcpy(&handle, &opaque, sizeof handle);
    if (handle.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.process, handle.file);
    int theirs = open(path, O_RDWR);
    if (theirs < 0) return CUDA_ERROR_INVALID_HANDLE;
    *address = add(IMPORTED, handle.size, theirs, handle.position);
    close(theirs);
    counts.mappings++;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    IN_CONTEXT;
    return release_at(address, 1 << IMPORTED);
}
