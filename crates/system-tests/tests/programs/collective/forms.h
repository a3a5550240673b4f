/* Calls a collective in one of its six forms: blocking, nonblocking or persistent, each with int or
 * large counts. */
#include "check.h"

enum { FORMS = 6, MAX_RANKS = 32 };
static int form;

/* Counts and displacements in the widths of every form. */
typedef struct {
    int counts[MAX_RANKS], displs[MAX_RANKS];
    MPI_Count large_counts[MAX_RANKS];
    MPI_Aint large_displs[MAX_RANKS];
} Blocks;

static inline void set_block(Blocks *blocks, int index, int count, int displacement) {
    blocks->large_counts[index] = blocks->counts[index] = count;
    blocks->large_displs[index] = blocks->displs[index] = displacement;
}

#define SMALL(blocks) (blocks).counts, (blocks).displs
#define LARGE(blocks) (blocks).large_counts, (blocks).large_displs
#define SPREAD(...) __VA_ARGS__

#define CALL_V(name, nonblocking, small, large) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (form == 0) name small; \
        if (form == 1) name##_c large; \
        if (form == 2) nonblocking(SPREAD small, &request); \
        if (form == 3) nonblocking##_c(SPREAD large, &request); \
        if (form == 4) name##_init(SPREAD small, MPI_INFO_NULL, &request); \
        if (form == 5) name##_init_c(SPREAD large, MPI_INFO_NULL, &request); \
        if (form >= 4) MPI_Start(&request); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
        if (form >= 4) MPI_Request_free(&request); \
    } while (0)

#define CALL(name, nonblocking, ...) CALL_V(name, nonblocking, (__VA_ARGS__), (__VA_ARGS__))
