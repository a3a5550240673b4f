/*
 * Ranks write and read interleaved irregular blocks, alone and collectively, from memory with
 * holes. Bytes that no rank writes keep their values, even where the ranks' blocks overlap.
 *
 * ranks: 2 3
 * variants: standard tcp tiny
 */
#include "files.h"

enum { LENGTH = 24000, OLD = 0xee, HOLE = 0xdd };
enum { DENSE, GAPS, OVERLAPS_AND_GAPS, ONE_RANK_IDLE, PATTERNS };

static int rank, size;

static unsigned char value_at(int place) { return place % 199; }

/* The ranks that own a byte, as bits. */
static unsigned owners(int pattern, int place, int block) {
    unsigned turn = (unsigned)(place / block) * 2654435761u >> 16;
    switch (pattern) {
    case DENSE: return 1u << place / block % size;
    case GAPS: return 1u << turn % (size + 1) >> 1;
    case OVERLAPS_AND_GAPS: return place / block % 2 ? 3 : 0;
    default: return 2u << turn % (size - 1);
    }
}

static void try(MPI_Info hints, int pattern, int block, int collective) {
    static unsigned char whole[LENGTH + 1], memory[2 * LENGTH], again[2 * LENGTH];
    static int places[LENGTH];
    int count = 0, step = 1 + (block + pattern) % 2;
    MPI_Datatype view, item;
    MPI_Status status;
    MPI_File file = scratch_file(hints);
    memset(whole, OLD, LENGTH);
    if (rank == 0) OK(MPI_File_write(file, whole, LENGTH, MPI_BYTE, &status));

    memset(memory, HOLE, sizeof memory);
    memset(again, HOLE, sizeof again);
    for (int place = 0; place < LENGTH; place++)
        if (owners(pattern, place, block) >> rank & 1) memory[step * count] = value_at(place), places[count++] = place;
    if (pattern == DENSE) {
        view_blocks(file, MPI_BYTE, block * rank, block, block * size, "native");
    } else {
        MPI_Type_create_indexed_block(count, 1, places, MPI_BYTE, &view);
        MPI_Type_commit(&view);
        OK(MPI_File_set_view(file, 0, MPI_BYTE, view, "native", MPI_INFO_NULL));
        MPI_Type_free(&view);
    }
    MPI_Type_create_resized(MPI_BYTE, 0, step, &item);
    MPI_Type_commit(&item);

    OK((collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, memory, count, item, &status));
    EXPECT(snapshot(whole, sizeof whole), LENGTH);
    for (int place = 0; place < LENGTH; place++)
        EXPECT(whole[place], owners(pattern, place, block) ? value_at(place) : OLD,
               "byte %d, pattern %d, blocks of %d, collective %d", place, pattern, block, collective);
    OK((collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, again, count, item, &status));
    EXPECT(count_of(&status, item), count);
    CHECK(memcmp(memory, again, sizeof memory) == 0, "pattern %d, blocks of %d, collective %d", pattern, block, collective);
    MPI_Type_free(&item);
    OK(MPI_File_close(&file));
}

/* In atomic mode a reader sees one rank's write whole, though it has many pieces. */
static void atomic_mode(void) {
    enum { PIECES = 8, PIECE = 4096 };
    static int ints[PIECES * PIECE];
    MPI_File file = scratch_file(MPI_INFO_NULL);
    int atomic;
    view_blocks(file, MPI_INT, 0, PIECE, 16 * PIECE, "native");
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &atomic));
    EXPECT(atomic, 1);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < PIECES * PIECE; i++) ints[i] = round * size + rank;
        OK(MPI_File_write_at(file, 0, ints, PIECES * PIECE, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, ints, PIECES * PIECE, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < PIECES * PIECE; i++) EXPECT(ints[i], ints[0]);
    }
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = world_rank(), size = world_size();
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size", "3001");
    MPI_Info_set(hints, "cb_nodes", "2");
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        for (int collective = 0; collective < 2; collective++) {
            try(hints, pattern, 7, collective);
            try(MPI_INFO_NULL, pattern, 500, collective);
            try(hints, pattern, 9000, collective);
        }
    }
    MPI_Info_free(&hints);
    atomic_mode();
    return MPI_Finalize();
}
