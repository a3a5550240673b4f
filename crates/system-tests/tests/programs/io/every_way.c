/*
 * Ranks write interleaved pieces of one file in every way there is, and each then sees them all and
 * the right size. Arguments are mounts of one folder, and WITHOUT names what the file system is to lack.
 *
 * ranks: 3
 * cflags: -D_GNU_SOURCE
 */
#include "files.h"
#include "stand_in.h"

enum { PIECE = SCALED(100, 400), PIECES = SCALED(48, 6), STEP = PIECES / 3, MOST_RANKS = 4, MOST_BYTES = PIECE * PIECES * (MOST_RANKS + 1) };
enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };
enum way {
    AT_OFFSETS, NONBLOCKING, OWN_HANDLES, ORDERED, SHARED_POINTER,
    STRIDED, ATOMIC, COLLECTIVE, COLLECTIVE_WITH_HOLES, NONBLOCKING_COLLECTIVE, SPLIT, WAYS
};

static int rank, size;
static const char *path;

static MPI_File open_on(MPI_Comm comm, int mode) {
    MPI_File file;
    OK(MPI_File_open(comm, path, mode, MPI_INFO_NULL, &file));
    return file;
}

static void synchronise(MPI_File file) {
    OK(MPI_File_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_sync(file));
}

static MPI_Offset size_of(MPI_File file) {
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

static void delete_file(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) OK(MPI_File_delete(path, MPI_INFO_NULL));
    MPI_Barrier(MPI_COMM_WORLD);
}

static int period_of(enum way way) { return size + (way == COLLECTIVE_WITH_HOLES); }

static void write_pieces(MPI_File file, enum way way, int pieces, char value) {
    static char mine[PIECE * PIECES];
    int bytes = PIECE * pieces;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    memset(mine, value, sizeof mine);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    for (int k = 0; way < STRIDED && k < pieces; k++) {
        MPI_Offset at = (k * size + rank) * PIECE;
        if (way == NONBLOCKING) OK(MPI_File_iwrite_at(file, at, mine, PIECE, MPI_BYTE, &request));
        else if (way == ORDERED) OK(MPI_File_write_ordered(file, mine, PIECE, MPI_BYTE, &status));
        else if (way == SHARED_POINTER) OK(MPI_File_write_shared(file, mine, PIECE, MPI_BYTE, &status));
        else OK(MPI_File_write_at(file, at, mine, PIECE, MPI_BYTE, &status));
        OK(MPI_Wait(&request, &status));
    }
    if (way < STRIDED) return;
    view_blocks(file, MPI_BYTE, rank * PIECE, PIECE, period_of(way) * PIECE, "native");
    if (way == STRIDED || way == ATOMIC) {
        OK(MPI_File_write(file, mine, bytes, MPI_BYTE, &status));
    } else if (way == NONBLOCKING_COLLECTIVE) {
        OK(MPI_File_iwrite_all(file, mine, bytes, MPI_BYTE, &request));
        OK(MPI_Wait(&request, &status));
    } else if (way == SPLIT) {
        OK(MPI_File_write_all_begin(file, mine, bytes, MPI_BYTE));
        OK(MPI_File_write_all_end(file, mine, &status));
    } else {
        OK(MPI_File_write_all(file, mine, bytes, MPI_BYTE, &status));
    }
}

/* Rank r has written `first` + r. */
static void check_pieces(MPI_File file, enum way way, int pieces, char first) {
    static char all[MOST_BYTES];
    int period = period_of(way), length = ((pieces - 1) * period + size) * PIECE, written[MOST_RANKS] = {0};
    MPI_Status status;
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(file, 0, all, sizeof all, MPI_BYTE, &status));
    EXPECT(count_of(&status, MPI_BYTE), length, "way %d, '%c'", way, first);
    EXPECT(size_of(file), length, "way %d, '%c'", way, first);
    for (int i = 0; i < length; i++) {
        int owner = way == SHARED_POINTER ? all[i - i % PIECE] - first : i / PIECE % period;
        CHECK(0 <= owner && owner < period, "byte %d, way %d, '%c'", i, way, first);
        EXPECT(all[i], owner < size ? first + owner : 0, "byte %d, way %d", i, way);
        if (owner < size) written[owner]++;
    }
    EXPECT(written[rank], pieces * PIECE, "way %d, '%c'", way, first);
}

/* Each round overwrites what all ranks have read, and makes the file longer. */
static void try(enum way way) {
    MPI_File file = open_on(way == OWN_HANDLES ? MPI_COMM_SELF : MPI_COMM_WORLD, CREATE);
    MPI_File reader = open_on(MPI_COMM_SELF, MPI_MODE_RDONLY);
    OK(MPI_File_set_atomicity(file, way == ATOMIC));
    for (int round = 0; round < 2; round++) {
        write_pieces(file, way, (round + 1) * STEP, "AK"[round] + rank);
        if (way == ATOMIC) MPI_Barrier(MPI_COMM_WORLD);
        else synchronise(file);
        check_pieces(file, way, (round + 1) * STEP, "AK"[round]);
        synchronise(file);
        OK(MPI_File_sync(reader));
        check_pieces(reader, way, (round + 1) * STEP, "AK"[round]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    OK(MPI_File_close(&reader));
    write_pieces(file, way, PIECES, 'a' + rank);
    OK(MPI_File_close(&file));
    MPI_Barrier(MPI_COMM_WORLD);
    file = open_on(MPI_COMM_SELF, MPI_MODE_RDONLY);
    check_pieces(file, way, PIECES, 'a');
    OK(MPI_File_close(&file));
    delete_file();
}

/* Rank 0 changes the size after the last rank has, without having seen that. */
static void resizing(void) {
    char word[5] = "";
    MPI_File file = open_on(MPI_COMM_WORLD, CREATE);
    if (rank == size - 1) OK(MPI_File_write_at(file, 4094, "kept", 4, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_set_size(file, 0));
    EXPECT(size_of(file), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) OK(MPI_File_write_at(file, 4094, "kept", 4, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_preallocate(file, 20000));
    EXPECT(size_of(file), 20000);
    OK(MPI_File_read_at(file, 4094, word, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(strcmp(word, "kept") == 0);
    OK(MPI_File_set_size(file, 4096));
    OK(MPI_File_set_size(file, 5000));
    EXPECT(size_of(file), 5000);
    OK(MPI_File_read_at(file, 4094, word, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(memcmp(word, "ke\0\0", 4) == 0);
    OK(MPI_File_close(&file));
    delete_file();
}

/* Every rank has just learnt that there is no such file when rank 0 makes it. */
static void creation(void) {
    MPI_File file;
    EXPECT_ERROR(MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    file = open_on(MPI_COMM_WORLD, CREATE | MPI_MODE_EXCL);
    OK(MPI_File_close(&file));
    delete_file();
}

/* All ranks write the same pieces in atomic mode, and a read shows those of one write. */
static void whole_accesses(MPI_Comm comm) {
    enum { INTS = 8 };
    int ints[INTS];
    MPI_File file = open_on(comm, CREATE);
    view_blocks(file, MPI_INT, 0, 1, 4096, "native");
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < SCALED(200, 4); round++) {
        for (int i = 0; i < INTS; i++) ints[i] = round * size + rank;
        OK(MPI_File_write_at(file, 0, ints, INTS, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, ints, INTS, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < INTS; i++) EXPECT(ints[i], ints[0]);
    }
    OK(MPI_File_close(&file));
    delete_file();
}

int main(int argc, char **argv) {
    const char *lacking = getenv("WITHOUT") ? getenv("WITHOUT") : "";
    MPI_Init(&argc, &argv);
    do_without(lacking);
    rank = world_rank(), size = world_size(), path = mounted(argc, argv, "pieces");
    CHECK(size <= MOST_RANKS);
    creation();
    for (enum way way = 0; way < WAYS; way++) try(way);
    resizing();
    whole_accesses(MPI_COMM_WORLD);
    /* The standard does not ask for this, but other libraries give it where locks work. */
    if (!strstr(lacking, "locks")) whole_accesses(MPI_COMM_SELF);
    return MPI_Finalize();
}
