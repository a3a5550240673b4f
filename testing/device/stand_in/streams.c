/* Streams, events and copies. Everything happens as late as the real driver's rules allow. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

typedef struct Task {
    void (*work)(void *state);
    void *state;
    /* How much of the default stream must happen first. */
    long after;
    struct Task *next;
} Task;

struct CUstream_st {
    Owner owner;
    unsigned flags;
    Task *first, **end;
    long queued, done;
    CUstream next;
};

struct CUevent_st {
    Owner owner;
    CUstream stream;
    long position;
};

typedef struct {
    CUdeviceptr from, to;
    size_t from_pitch, to_pitch, width, height;
} Copy;

static CUstream streams;

CUstream new_stream(unsigned flags) {
    CUstream stream = calloc(1, sizeof *stream);
    *stream = (struct CUstream_st){current_owner(), flags, .end = &stream->first, .next = streams};
    return streams = stream;
}

static CUstream or_default(CUstream stream) {
    CUcontext context = current_context();
    if (!stream && !context->default_stream) context->default_stream = new_stream(CU_STREAM_NON_BLOCKING);
    return stream ? stream : context->default_stream;
}

static void advance(CUstream stream, long position) {
    while (stream->done < position) {
        Task *task = stream->first;
        if (task->after) advance(stream->owner.context->default_stream, task->after);
        if (task->work) task->work(task->state);
        if (!(stream->first = task->next)) stream->end = &stream->first;
        stream->done++;
        free(task->state), free(task);
    }
}

CUresult enqueue(CUstream stream, void (*work)(void *state), void *state) {
    stream = or_default(stream);
    if (!is_alive(stream->owner) || stream->owner.context != current_context()) return CUDA_ERROR_INVALID_HANDLE;
    Task *task = malloc(sizeof *task);
    *task = (Task){work, state, stream->flags & CU_STREAM_NON_BLOCKING ? 0 : or_default(NULL)->queued};
    *stream->end = task, stream->end = &task->next;
    stream->queued++;
    return CUDA_SUCCESS;
}

static void carry_out(void *state) {
    Copy *copy = state;
    for (size_t row = 0; row < copy->height; row++)
        memmove(reach(copy->to + row * copy->to_pitch, copy->width), reach(copy->from + row * copy->from_pitch, copy->width), copy->width);
}

/* Pageable memory is read before the call returns, and written before it does. */
static CUresult start(Copy rows, CUstream stream) {
    size_t from_span = (rows.height - 1) * rows.from_pitch + rows.width, to_span = (rows.height - 1) * rows.to_pitch + rows.width;
    if (!reach(rows.from, from_span) || !reach(rows.to, to_span)) return CUDA_ERROR_INVALID_VALUE;
    int stages = is_pageable(rows.from);
    Copy *copy = malloc(sizeof *copy + (stages ? from_span : 0));
    *copy = rows;
    if (stages) copy->from = (CUdeviceptr)memcpy(copy + 1, (void *)rows.from, from_span);
    CUresult result = enqueue(stream = or_default(stream), carry_out, copy);
    if (!result && is_pageable(rows.to)) advance(stream, stream->queued);
    counts.copies++;
    return result;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t len) {
    IN_CONTEXT;
    return start((Copy){from, to, len, len, len, 1}, NULL);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    IN_CONTEXT;
    return start((Copy){from, to, len, len, len, 1}, stream);
}

/* Between two device addresses it refuses odd pitches, as the real one may. */
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *it, CUstream stream) {
    IN_CONTEXT;
    if (it->srcMemoryType != CU_MEMORYTYPE_UNIFIED || it->dstMemoryType != CU_MEMORYTYPE_UNIFIED) broken_rule("no such copy");
    int is_within_device = reach(it->srcDevice, 1) != (char *)it->srcDevice && reach(it->dstDevice, 1) != (char *)it->dstDevice;
    size_t pitches = it->srcPitch | it->dstPitch;
    if (it->srcPitch < it->WidthInBytes || it->dstPitch < it->WidthInBytes || pitches > INT32_MAX || (is_within_device && pitches % 8))
        return CUDA_ERROR_INVALID_VALUE;
    return start((Copy){it->srcDevice, it->dstDevice, it->srcPitch, it->dstPitch, it->WidthInBytes, it->Height}, stream);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    *stream = new_stream(flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    IN_CONTEXT;
    if (!is_alive((stream = or_default(stream))->owner)) return CUDA_ERROR_INVALID_HANDLE;
    advance(stream, stream->queued);
    return CUDA_SUCCESS;
}

/* It waits for the default stream alone, so that it cannot make up for a wait that the library has left out. */
CUresult cuCtxSynchronize(void) {
    IN_CONTEXT;
    advance(or_default(NULL), or_default(NULL)->queued);
    has_waited = counts.copies > 0;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){current_owner()};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    if (!is_alive(event->owner) || event->owner.context != current_context()) return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = enqueue(event->stream = or_default(stream), NULL, NULL);
    event->position = event->stream->queued;
    long in_flight = 0;
    for (Task *task = event->stream->first; task; task = task->next) in_flight += !task->work;
    if (in_flight > counts.most_in_flight) counts.most_in_flight = in_flight;
    return result;
}

CUresult cuEventSynchronize(CUevent event) {
    LOCKED;
    if (!is_alive(event->owner)) return CUDA_ERROR_INVALID_HANDLE;
    if (event->stream) advance(event->stream, event->position);
    return CUDA_SUCCESS;
}
