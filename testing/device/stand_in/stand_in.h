/*
 * A stand-in for NVIDIA's driver, with no GPU behind it. It is at least as strict as the real one:
 *
 * - The processor cannot touch a device address, nor a managed one.
 * - Nothing on a stream happens until somebody waits for it.
 * - Calls need a current context, and what belongs to a context goes with it.
 * - A copy may not leave its allocation, and only plain allocations can be shared.
 *
 * $STAND_IN_FAIL names a function that is to fail. If it is "everything", all do once the program has waited for a
 * copy, as after a kernel's fault. With $STAND_IN_REPORT, a process prints counts as it exits.
 */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <cuda.h>
#include <stdint.h>

#include "../driver.h"

/* Every address of the host has a twin with this bit set, which the stand-in takes for GPU memory. */
#define MIRROR (1UL << 55)

/* Small and negative numbers are MPI_BOTTOM, MPI_IN_PLACE and their like. */
static inline long mirrored(long address) { return address >= 4096 ? address | MIRROR : address; }

#pragma GCC visibility push(hidden)

struct CUctx_st {
    int device, generation, is_destroyed;
    CUstream default_stream;
};

/* Something of a context's, which is dead once that has been reset or destroyed. */
typedef struct { CUcontext context; int generation; } Owner;

struct Counts { long launches, mappings, most_pinned_bytes, copies, most_in_flight; };
extern struct Counts counts;
extern int has_waited;

/* Each function starts with one of these, which hold the one lock until it returns. */
#define LOCKED __attribute__((cleanup(unlock))) CUresult refusal = lock(__func__); if (refusal) return refusal
#define IN_CONTEXT LOCKED; if (!current_context()) return CUDA_ERROR_INVALID_CONTEXT
CUresult lock(const char *function);
void unlock(CUresult *unused);
__attribute__((format(printf, 1, 2), noreturn)) void broken_rule(const char *format, ...);

CUcontext current_context(void);
Owner current_owner(void);
int is_alive(Owner owner);

void free_memory_of(CUcontext context);
/* Where the processor finds `len` bytes. Null if they leave their allocation, or are not mapped. */
char *reach(CUdeviceptr address, size_t len);
int is_pageable(CUdeviceptr address);
/* The same for a kernel of `context`, which may not go wrong. */
char *reach_from_kernel(CUcontext context, CUdeviceptr address, size_t len);

CUstream new_stream(unsigned flags);
/* `work` is given `state` when the stream gets that far, which is then freed. */
CUresult enqueue(CUstream stream, void (*work)(void *state), void *state);

#pragma GCC visibility pop

#endif
