/* Times messages and a reduction in GPU memory on two ranks, and prints "CASE MICROSECONDS". Any MPI can run it. */
#include "memory.h"

#define WORLD MPI_COMM_WORLD
enum { LARGEST = 16 << 20, BATCHES = 7 };
static const double BATCH_SECONDS = 0.05;
static int rank;
static char *out, *in;
static MPI_Datatype strided;

static void ping_pong(int bytes) {
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 0, WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, 0, 0, WORLD);
}

static void exchange(int count) {
    MPI_Sendrecv(out, count, strided, 1 - rank, 0, in, count, strided, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void allreduce(int bytes) { MPI_Allreduce(out, in, bytes / sizeof(float), MPI_FLOAT, MPI_SUM, WORLD); }

static int ascending(const void *a, const void *b) { return *(const double *)a > *(const double *)b ? 1 : -1; }

static double seconds_each(void (*call)(int), int size, int calls) {
    MPI_Barrier(WORLD);
    double began = MPI_Wtime();
    for (int i = 0; i < calls; i++) call(size);
    return (MPI_Wtime() - began) / calls;
}

static void measure(const char *name, void (*call)(int), int size) {
    double times[BATCHES];
    call(size);
    int calls = 1 + BATCH_SECONDS / seconds_each(call, size, 2);
    MPI_Bcast(&calls, 1, MPI_INT, 0, WORLD);
    for (int batch = 0; batch < BATCHES; batch++) times[batch] = seconds_each(call, size, calls);
    qsort(times, BATCHES, sizeof *times, ascending);
    if (rank == 0) printf("%s %.2f\n", name, times[BATCHES / 2] * 1e6);
}

int main(int argc, char **argv) {
    start_driver();
    MPI_Init(&argc, &argv);
    rank = world_rank();
    out = allocate(DEVICE, LARGEST), in = allocate(DEVICE, LARGEST);
    copy(out, calloc(1, LARGEST), LARGEST);
    MPI_Type_vector(16 << 10, 64, 256, MPI_BYTE, &strided), MPI_Type_commit(&strided);
    measure("pingpong-8", ping_pong, 8);
    measure("pingpong-64k", ping_pong, 64 << 10);
    measure("pingpong-16m", ping_pong, LARGEST);
    measure("strided-1m", exchange, 1);
    measure("allreduce-16m", allreduce, LARGEST);
    return MPI_Finalize();
}
