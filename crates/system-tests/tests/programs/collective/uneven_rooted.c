/* MPI_Gatherv and MPI_Scatterv of plain bytes on two ranks, with blocks of unlike sizes around the limits of one
 * frame. The blocks lie in reverse order.
 *
 * ranks: 2
 * variants: standard tcp
 */
#include "forms.h"
#include <string.h>

enum { ROOM = 5000, UNTOUCHED = 0xff };
static const int SIZES[] = {0, 1, 40, 4096, 4097};
static unsigned char all[2 * ROOM], mine[ROOM];
static int rank;

static void fill(unsigned char *block, int len, int owner) {
    memset(block, UNTOUCHED, ROOM);
    for (int i = 0; i < len; i++) block[i] = (i + 100 * owner) % 251;
}

static void expect(const unsigned char *block, int len, int owner) {
    unsigned char wanted[ROOM];
    fill(wanted, len, owner);
    CHECK(!memcmp(block, wanted, ROOM));
}

static void there_and_back(int root, int first, int second) {
    Blocks blocks;
    set_block(&blocks, 0, first, ROOM);
    set_block(&blocks, 1, second, 0);
    int len = blocks.counts[rank];

    fill(mine, len, rank);
    memset(all, UNTOUCHED, sizeof all);
    CALL_V(MPI_Gatherv, MPI_Igatherv, (mine, len, MPI_BYTE, all, SMALL(blocks), MPI_BYTE, root, MPI_COMM_WORLD),
           (mine, len, MPI_BYTE, all, LARGE(blocks), MPI_BYTE, root, MPI_COMM_WORLD));
    for (int p = 0; p < 2; p++) expect(all + blocks.displs[p], rank == root ? blocks.counts[p] : 0, p);

    memset(mine, UNTOUCHED, sizeof mine);
    CALL_V(MPI_Scatterv, MPI_Iscatterv, (all, SMALL(blocks), MPI_BYTE, mine, len, MPI_BYTE, root, MPI_COMM_WORLD),
           (all, LARGE(blocks), MPI_BYTE, mine, len, MPI_BYTE, root, MPI_COMM_WORLD));
    expect(mine, len, rank);
}

static void too_long_a_block_is_refused(void) {
    int counts[] = {8, 8}, places[] = {0, 8};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Scatterv(all, counts, places, MPI_BYTE, mine, rank ? 4 : 8, MPI_BYTE, 0, MPI_COMM_WORLD),
           rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT(MPI_Gatherv(mine, rank ? 12 : 8, MPI_BYTE, all, counts, places, MPI_BYTE, 0, MPI_COMM_WORLD),
           rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
}

int main(int argc, char **argv) {
    enum { COUNT = sizeof SIZES / sizeof *SIZES };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (form = 0; form < FORMS; form++)
        for (int root = 0; root < 2; root++)
            for (int i = 0; i < COUNT * COUNT; i++) there_and_back(root, SIZES[i / COUNT], SIZES[i % COUNT]);
    too_long_a_block_is_refused();
    return MPI_Finalize();
}
