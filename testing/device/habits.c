/* What CUDA programs do around their MPI calls, on two ranks. */
#include "memory.h"

#include <math.h>
#include <pthread.h>

#define WORLD MPI_COMM_WORLD
enum { INTS = 300000 };
static int rank, *seen;

static void fill(int *buffer, int count, int key) {
    for (int i = 0; i < count; i++) seen[i] = key + i;
    copy(buffer, seen, count * sizeof *seen);
}

static void expect_filled(const int *buffer, int count, int key, const char *what) {
    copy(seen, buffer, count * sizeof *seen);
    for (int i = 0; i < count; i++) EXPECT(seen[i], key + i, "int %d, %s", i, what);
}

static void pass(int *buffer, int count) {
    if (rank == 0) MPI_Send(buffer, count, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(buffer, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void check_passing(int *buffer, int key, const char *what) {
    fill(buffer, INTS, rank == 0 ? key : -1);
    pass(buffer, INTS);
    expect_filled(buffer, INTS, key, what);
}

static void free_and_allocate_again(void) {
    for (int round = 0; round < 80; round++) {
        int *buffer = allocate(DEVICE, INTS * sizeof *buffer);
        check_passing(buffer, round, "at an address that was freed");
        /* Some stay, so that there are more than the receiver keeps mapped. */
        if (round < 8) CUDA(cuMemFree_v2((CUdeviceptr)buffer));
    }
}

static void *pass_from_new_thread(void *buffer) {
    CUcontext context;
    pass(buffer, INTS);
    CUDA(cuCtxGetCurrent(&context));
    CHECK(!context, "the thread was left with a context");
    return NULL;
}

static void use_other_threads_and_contexts(void) {
    int *buffer = allocate(DEVICE, INTS * sizeof *buffer);
    pthread_t thread;
    fill(buffer, INTS, rank == 0 ? 5 : -1);
    pthread_create(&thread, NULL, pass_from_new_thread, buffer), pthread_join(thread, NULL);
    expect_filled(buffer, INTS, 5, "from a thread with no context");
    for (int round = 0; round < 3; round++) {
        CUcontext context;
        check_passing(allocate(OWN_CONTEXT, INTS * sizeof *buffer), round, "in a context that is not current");
        CUDA(cuCtxGetCurrent(&context));
        CHECK(context == primary_context);
        MPI_Barrier(WORLD);
        CUDA(cuCtxDestroy_v2(own_context));
        own_context = NULL;
    }
}

/* A copy from pageable memory may return before it has ended. */
static void send_straight_after_a_copy(void) {
    int *buffer = allocate(DEVICE, INTS * sizeof *buffer);
    for (int count = 3; count <= INTS; count *= 10) {
        for (int i = 0; i < count; i++) seen[i] = count + i;
        if (rank == 0) CUDA(cuMemcpy((CUdeviceptr)buffer, (CUdeviceptr)seen, count * sizeof *seen));
        pass(buffer, count);
        expect_filled(buffer, count, count, "straight after cuMemcpy");
    }
}

static void gather_by_addresses(void) {
    Kind kinds[] = {HOST, DEVICE, PINNED, DEVICE, HOST};
    int *parts[5], lengths[5], on_stack[40];
    MPI_Aint addresses[5];
    MPI_Datatype type;
    for (int i = 0; i < 5; i++) {
        lengths[i] = i == 3 ? INTS : 40, parts[i] = i == 4 ? on_stack : allocate(kinds[i], lengths[i] * sizeof(int));
        fill(parts[i], lengths[i], rank == 0 ? i : -1);
        MPI_Get_address(parts[i], &addresses[i]);
    }
    MPI_Type_create_hindexed(5, lengths, addresses, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    for (int i = 0; i < 5; i++) expect_filled(parts[i], lengths[i], i, "in a type of addresses");
    MPI_Type_free(&type);

    /* Its lowest and its highest byte, and the first of each part, are on the host. */
    static int in_program[40];
    MPI_Datatype members[] = {MPI_DATATYPE_NULL, MPI_INT};
    MPI_Get_address(in_program, &addresses[0]);
    MPI_Type_create_hindexed(2, lengths, addresses, MPI_INT, &members[0]);
    MPI_Type_create_struct(2, (int[]){1, 40}, (MPI_Aint[]){0, addresses[4]}, members, &type), MPI_Type_commit(&type);
    fill(parts[1], 40, rank == 0 ? 8 : -1);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    expect_filled(parts[1], 40, 8, "in the middle of a type of addresses");
    MPI_Type_free(&type), MPI_Type_free(&members[0]);
}

/* More than the pinned memory has room for. */
static void open_many_messages(void) {
    enum { MESSAGES = 40 };
    int *buffer = allocate(DEVICE, MESSAGES * INTS * sizeof *buffer);
    MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) fill(buffer + i * INTS, INTS, i % 2 == rank ? i : -1);
    for (int i = 0; i < MESSAGES; i++)
        if (i % 2 == rank) MPI_Isend(buffer + i * INTS, INTS, MPI_INT, 1 - rank, i, WORLD, &requests[i]);
        else MPI_Irecv(buffer + i * INTS, INTS, MPI_INT, 1 - rank, i, WORLD, &requests[i]);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) expect_filled(buffer + i * INTS, INTS, i, "among many messages");
}

/* The bits are those that the host gives, also for negative numbers and NaNs. */
static void reduce_every_number(void) {
    enum { BYTES = 8000 };
    MPI_Datatype types[] = {MPI_INT, MPI_UNSIGNED, MPI_LONG, MPI_UINT64_T, MPI_FLOAT, MPI_DOUBLE};
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    char *on_device = allocate(DEVICE, 2 * BYTES);
    double on_host[2 * BYTES / 8];
    for (int pair = 0; pair < 24; pair++) {
        MPI_Datatype type = types[pair / 4];
        int bytes, has_nans = pair % 4 >= 2;
        MPI_Type_size(type, &bytes);
        for (int i = 0; i < 2 * BYTES / bytes; i++) {
            double number = has_nans && i % 7 == 0 ? NAN : (i * 37 % 101 - 50) / 3.0;
            if (type == MPI_DOUBLE) on_host[i] = number;
            else if (type == MPI_FLOAT) ((float *)on_host)[i] = number;
            else memcpy((char *)on_host + i * bytes, &(unsigned long){i * 0x9e3779b97f4a7c15}, bytes);
        }
        copy(on_device, on_host, 2 * BYTES);
        MPI_Reduce_local(on_host, (char *)on_host + BYTES, BYTES / bytes, type, ops[pair % 4]);
        MPI_Reduce_local(on_device, on_device + BYTES, BYTES / bytes, type, ops[pair % 4]);
        copy(seen, on_device, 2 * BYTES);
        CHECK(!memcmp(seen, on_host, 2 * BYTES), "type %d, operator %d", pair / 4, pair % 4);
    }
}

/* As on the host, a count may promise more room than there is, if the message is short. */
static void promise_too_much_room(void) {
    int *buffer = allocate(DEVICE, 100 * sizeof *buffer);
    fill(buffer, 100, rank == 0 ? 3 : -1);
    pass(buffer, rank == 0 ? 100 : INTS);
    expect_filled(buffer, 100, 3, "in a short buffer");
}

static void reset_the_gpu(void) {
    MPI_Barrier(WORLD);
    CUDA(cuDevicePrimaryCtxReset_v2(0));
    CUDA(cuDevicePrimaryCtxRetain(&primary_context, 0));
    check_passing(allocate(DEVICE, INTS * sizeof(int)), 9, "after a reset");
}

int main(int argc, char **argv) {
    int provided, found;
    char kinds[256];
    MPI_Info info;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    rank = world_rank(), seen = malloc(INTS * sizeof *seen);
    EXPECT(world_size(), 2);
    pass(seen, 1);
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "the library has loaded the driver");
    EXPECT(((int (*)(void))dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"))(), 1);
    MPI_Comm_get_info(WORLD, &info), MPI_Info_get(info, "mpi_memory_alloc_kinds", 255, kinds, &found), MPI_Info_free(&info);
    CHECK(found && strstr(kinds, "cuda:device"));
    start_driver();
    free_and_allocate_again();
    use_other_threads_and_contexts();
    if (getenv("FERRY_MCA_device_follow_default_stream")) send_straight_after_a_copy();
    gather_by_addresses();
    open_many_messages();
    reduce_every_number();
    promise_too_much_room();
    reset_the_gpu();
    return MPI_Finalize();
}
