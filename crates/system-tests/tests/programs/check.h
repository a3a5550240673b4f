/* Assertions for the test programs. A failure names its line and ends the job. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each takes an optional printf format and arguments that say which case was being tried. */
#define CHECK(condition, ...) \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition " is false", " " __VA_ARGS__))

#define EXPECT(got, want, ...) do { \
    long long got_ = (got), want_ = (want); \
    if (got_ != want_) check_failed(__FILE__, __LINE__, check_differs(#got, got_, want_), " " __VA_ARGS__); \
} while (0)

/* The call must return an error of this class, so its handler must be MPI_ERRORS_RETURN. */
#define EXPECT_ERROR(call, class, ...) EXPECT(error_class(call), class, __VA_ARGS__)

/* A size of a heavy program: the second is for runs under Valgrind. */
#ifdef SCALED_DOWN
#define SCALED(full, small) (small)
#else
#define SCALED(full, small) (full)
#endif

static inline int world_rank(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

static inline int error_class(int code) {
    int found = -1;
    MPI_Error_class(code, &found);
    return found;
}

static inline const char *check_differs(const char *expression, long long got, long long want) {
    static char text[512];
    snprintf(text, sizeof text, "%.400s is %lld, not %lld", expression, got, want);
    return text;
}

__attribute__((format(printf, 4, 5), noreturn)) static inline void
check_failed(const char *file, int line, const char *what, const char *format, ...) {
    const char *rank = getenv("PMI_RANK"), *name = strrchr(file, '/');
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %s: %s;", name ? name + 1 : file, line, rank ? rank : "0", what);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    exit(1);
}

#endif
