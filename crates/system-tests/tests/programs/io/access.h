/* Writes and reads back by every data access call. CALL names the plain or the large-count form. */
#include "files.h"

enum { N = 5, MOST_RANKS = 4 };
static MPI_File file;
static MPI_Status status;
static MPI_Request request;
static int out[N], in[N], round_number;

#define WAITED(call) (OK_THEN(call), MPI_Wait(&request, &status))
/* Each rank starts a nonblocking collective only after the one before it has, so none may wait for another. */
#define IN_TURN(call) (await_turn(), OK_THEN(call), pass_turn(), MPI_Wait(&request, &status))
#define SPLIT(call, end, buffer) (OK_THEN(call), end(file, buffer, &status))
#define OK_THEN(call) CHECK((call) == MPI_SUCCESS)
#define OUT out, N, MPI_INT
#define IN in, N, MPI_INT

static void begin_round(void) {
    round_number++;
    for (int i = 0; i < N; i++) out[i] = 1000 * round_number + i * world_size() + world_rank(), in[i] = -1;
    memset(&status, 0, sizeof status);
    OK(MPI_File_set_size(file, 0));
}

static void await_turn(void) {
    if (world_rank() > 0) MPI_Recv(NULL, 0, MPI_INT, world_rank() - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pass_turn(void) {
    if (world_rank() + 1 < world_size()) MPI_Send(NULL, 0, MPI_INT, world_rank() + 1, 0, MPI_COMM_WORLD);
}

static void expect_position(MPI_Offset want) {
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, want, "round %d", round_number);
    OK(MPI_File_seek(file, 0, MPI_SEEK_SET));
}

static void expect_interleaved(void) {
    int all[N * MOST_RANKS];
    EXPECT(count_of(&status, MPI_INT), N, "round %d", round_number);
    EXPECT(snapshot(all, sizeof all), N * world_size() * sizeof(int));
    for (int i = 0; i < N * world_size(); i++) EXPECT(all[i], 1000 * round_number + i);
    memset(&status, 0, sizeof status);
}

/* The ranks' ints alternate in the file. `moves` is how far the individual pointer goes. */
#define OWN_VIEW(moves, write, read) do { \
    begin_round(); \
    OK(write); \
    expect_position(moves); \
    expect_interleaved(); \
    OK(read); \
    expect_position(moves); \
    CHECK(count_of(&status, MPI_INT) == N && memcmp(in, out, sizeof in) == 0, #read); \
} while (0)

static void rewind_shared(void) {
    MPI_Offset position;
    EXPECT(count_of(&status, MPI_INT), N, "round %d", round_number);
    memset(&status, 0, sizeof status);
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_get_position_shared(file, &position));
    EXPECT(position, N * world_size());
    OK(MPI_File_seek_shared(file, -position, MPI_SEEK_CUR));
}

/* Each rank must get one rank's whole block, and its own if the calls are ordered. */
static void expect_blocks(int ordered) {
    int writer = in[0] - 1000 * round_number, bit = 1 << writer, bits;
    for (int i = 0; i < N; i++) EXPECT(in[i], in[0] + i * world_size());
    CHECK(!ordered || writer == world_rank());
    MPI_Allreduce(&bit, &bits, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
    EXPECT(bits, (1 << world_size()) - 1);
}

#define SHARED_VIEW(ordered, write, read) do { \
    begin_round(); \
    OK(write); \
    rewind_shared(); \
    OK(read); \
    rewind_shared(); \
    expect_blocks(ordered); \
} while (0)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    file = scratch_file(MPI_INFO_NULL);

    view_blocks(file, MPI_INT, world_rank(), 1, world_size(), "native");
    OWN_VIEW(N, CALL(write)(file, OUT, &status), CALL(read)(file, IN, &status));
    OWN_VIEW(N, CALL(write_all)(file, OUT, &status), CALL(read_all)(file, IN, &status));
    OWN_VIEW(0, CALL(write_at)(file, 0, OUT, &status), CALL(read_at)(file, 0, IN, &status));
    OWN_VIEW(0, CALL(write_at_all)(file, 0, OUT, &status), CALL(read_at_all)(file, 0, IN, &status));
    OWN_VIEW(N, WAITED(CALL(iwrite)(file, OUT, &request)), WAITED(CALL(iread)(file, IN, &request)));
    OWN_VIEW(0, WAITED(CALL(iwrite_at)(file, 0, OUT, &request)), WAITED(CALL(iread_at)(file, 0, IN, &request)));
    OWN_VIEW(N, SPLIT(CALL(write_all_begin)(file, OUT), MPI_File_write_all_end, out),
             SPLIT(CALL(read_all_begin)(file, IN), MPI_File_read_all_end, in));
    OWN_VIEW(0, SPLIT(CALL(write_at_all_begin)(file, 0, OUT), MPI_File_write_at_all_end, out),
             SPLIT(CALL(read_at_all_begin)(file, 0, IN), MPI_File_read_at_all_end, in));

    OWN_VIEW(N, IN_TURN(CALL(iwrite_all)(file, OUT, &request)), IN_TURN(CALL(iread_all)(file, IN, &request)));
    OWN_VIEW(0, IN_TURN(CALL(iwrite_at_all)(file, 0, OUT, &request)), IN_TURN(CALL(iread_at_all)(file, 0, IN, &request)));

    view_blocks(file, MPI_INT, 1, 2, 3, "native");
    SHARED_VIEW(0, CALL(write_shared)(file, OUT, &status), CALL(read_shared)(file, IN, &status));
    SHARED_VIEW(0, WAITED(CALL(iwrite_shared)(file, OUT, &request)), WAITED(CALL(iread_shared)(file, IN, &request)));
    SHARED_VIEW(1, CALL(write_ordered)(file, OUT, &status), CALL(read_ordered)(file, IN, &status));
    SHARED_VIEW(1, SPLIT(CALL(write_ordered_begin)(file, OUT), MPI_File_write_ordered_end, out),
                SPLIT(CALL(read_ordered_begin)(file, IN), MPI_File_read_ordered_end, in));

    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
