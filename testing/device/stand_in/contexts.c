/* Starting, contexts and errors. */
#include "stand_in.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 2, DEEPEST_STACK = 8 };

struct Counts counts;
int has_waited;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *failing;
static int is_started;
static struct CUctx_st primaries[DEVICES];
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

CUresult lock(const char *function) {
    pthread_mutex_lock(&mutex);
    if (!is_started) return CUDA_ERROR_NOT_INITIALIZED;
    if (failing && !strcmp(failing, "everything") && has_waited) return CUDA_ERROR_ILLEGAL_ADDRESS;
    return failing && !strcmp(failing, function) ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

void unlock(CUresult *unused) { pthread_mutex_unlock(&mutex); }

void broken_rule(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in driver: ");
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    abort();
}

__attribute__((destructor)) static void report(void) {
    if (!getenv("STAND_IN_REPORT")) return;
    printf("launches=%ld mappings=%ld pinned=%ld copies=%ld in_flight=%ld\n", counts.launches, counts.mappings,
           counts.most_pinned_bytes, counts.copies, counts.most_in_flight);
}

CUcontext current_context(void) { return stack[depth] && !stack[depth]->is_destroyed ? stack[depth] : NULL; }

Owner current_owner(void) { return (Owner){current_context(), current_context()->generation}; }

int is_alive(Owner owner) { return owner.generation == owner.context->generation; }

static void empty(CUcontext context) {
    free_memory_of(context);
    context->generation++;
    context->default_stream = NULL;
}

CUresult cuInit(unsigned flags) {
    failing = getenv("STAND_IN_FAIL");
    is_started = 1;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) if (error == code) return *name = #code, CUDA_SUCCESS
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_INVALID_PTX);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **meaning) { return *meaning = "says the stand-in", CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    LOCKED;
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    primaries[device].device = device;
    *context = &primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    LOCKED;
    empty(&primaries[device]);
    return CUDA_SUCCESS;
}

/* A new context takes the place of the last that was destroyed, as a real one may. */
CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    LOCKED;
    static CUcontext last;
    if (!last || !last->is_destroyed) last = calloc(1, sizeof *last);
    last->device = device, last->is_destroyed = 0;
    *context = stack[++depth] = last;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
    LOCKED;
    empty(context);
    context->is_destroyed = 1;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    LOCKED;
    stack[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    LOCKED;
    *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    LOCKED;
    if (!context || context->is_destroyed) return CUDA_ERROR_INVALID_CONTEXT;
    if (++depth == DEEPEST_STACK) broken_rule("contexts are pushed and never popped");
    stack[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    LOCKED;
    if (!depth) broken_rule("a context is popped that was never pushed");
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    static _Thread_local CUstreamCaptureMode kept;
    CUstreamCaptureMode old = kept;
    kept = *mode, *mode = old;
    return CUDA_SUCCESS;
}
