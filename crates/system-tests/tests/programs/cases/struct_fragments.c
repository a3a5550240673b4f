/*
 * Messages of derived types survive being cut into fragments. Five memory layouts share one type
 * signature; each is sent to the others by send/receive and by broadcast, at sizes around every
 * power of two up to 8 MiB. Every byte is checked, holes included, as are MPI_Get_count and
 * MPI_Get_elements on a receive that has room to spare.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp tiny small_shm
 * seconds: 300
 */
#include "check.h"

static int rank;

enum { DENSE, STRUCT, VECTOR, INDEXED, RESIZED, LAYOUTS };
enum { MARGIN = 64, SPARE = 2, SEND_HOLE = 0xdd, RECV_HOLE = 0xee };
static const char *const names[] = {"dense", "struct", "vector", "indexed", "resized"};

/* A record is {char, int, double, short[2]}, 17 bytes, or only the char when fields is 1. */
static int fields;
static const int field_bytes[] = {1, sizeof(int), sizeof(double), 2 * sizeof(short)};
static const MPI_Aint field_at[LAYOUTS][4] = {
    {0, 1, 5, 13}, {0, 4, 16, 26}, {20, 16, 8, 0}, {0, 1, 5, 13}, {-7, 0, 9, 21}};

static long extent(int layout) {
    static const long whole[] = {17, 32, 24, 17, 41}, one_char[] = {1, 2, 24, 1, 3};
    return fields == 1 ? one_char[layout] : whole[layout];
}

/* Which extent-sized slot record i occupies. INDEXED stores runs of three, last run first. */
static long slot(int layout, long i, long capacity) {
    if (layout == VECTOR) return 2 * i;
    if (layout == INDEXED) return 4 * ((capacity - 1) / 3 - i / 3) + i % 3;
    return i;
}

struct buffer {
    int layout, capacity, count;
    MPI_Datatype type;
    size_t bytes;
    unsigned char *memory;
};

static MPI_Datatype record_type(int layout) {
    int lengths[] = {1, 1, 1, 2};
    MPI_Datatype members[] = {MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_SHORT}, raw, record;
    MPI_Type_create_struct(fields, lengths, field_at[layout], members, &raw);
    MPI_Type_create_resized(raw, layout == RESIZED ? -8 : 0, extent(layout), &record);
    MPI_Type_free(&raw);
    return record;
}

static struct buffer create(int layout, int capacity) {
    struct buffer b = {layout, capacity, 1, MPI_DATATYPE_NULL, 0, NULL};
    MPI_Datatype record = record_type(layout);
    if (layout == VECTOR) {
        MPI_Type_vector(capacity, 1, 2, record, &b.type);
    } else if (layout == INDEXED) {
        int runs = (capacity + 2) / 3;
        int *lengths = calloc(runs, sizeof(int)), *starts = calloc(runs, sizeof(int));
        for (int r = 0; r < runs; r++) {
            lengths[r] = capacity - 3 * r < 3 ? capacity - 3 * r : 3;
            starts[r] = slot(layout, 3 * r, capacity);
        }
        MPI_Type_indexed(runs, lengths, starts, record, &b.type);
        free(lengths);
        free(starts);
    } else {
        MPI_Type_dup(record, &b.type);
        b.count = capacity;
    }
    MPI_Type_free(&record);
    MPI_Type_commit(&b.type);
    long slots = layout == VECTOR ? 2L * capacity : layout == INDEXED ? capacity / 3 * 4 + 4 : capacity;
    b.bytes = slots * extent(layout) + 2 * MARGIN;
    b.memory = malloc(b.bytes);
    return b;
}

/* Draws what b should hold with its first n records set. Bytes stay below 0x7f: no NaNs. */
static void draw(unsigned char *image, const struct buffer *b, int n, int hole, unsigned seed) {
    memset(image, hole, b->bytes);
    for (long i = 0; i < n; i++) {
        unsigned char *record = image + MARGIN + slot(b->layout, i, b->capacity) * extent(b->layout);
        for (int f = 0; f < fields; f++)
            for (int k = 0; k < field_bytes[f]; k++) {
                seed = seed * 1664525u + 1013904223u;
                record[field_at[b->layout][f] + k] = seed >> 26;
            }
    }
}

/* Moves n records from root: to the next rank, or by broadcast to all. */
static void transfer(int broadcast, int root, int from, int to, int n, unsigned seed) {
    int sending = rank == root, hole = sending ? SEND_HOLE : RECV_HOLE;
    if (!broadcast && !sending && rank != (root + 1) % 3) return;
    int spare = broadcast || sending ? 0 : SPARE * (seed % 2);
    struct buffer b = create(sending ? from : to, n + spare);
    draw(b.memory, &b, sending ? n : 0, hole, seed);
    char what[96];
    snprintf(what, sizeof what, "%s of %d %d-field records, %s to %s", broadcast ? "bcast" : "send",
             n, fields, names[from], names[to]);

    if (broadcast) {
        MPI_Bcast(b.memory + MARGIN, b.count, b.type, root, MPI_COMM_WORLD);
    } else if (sending) {
        MPI_Send(b.memory + MARGIN, b.count, b.type, (root + 1) % 3, 0, MPI_COMM_WORLD);
    } else {
        MPI_Status status;
        int count, elements, one_item = to == VECTOR || to == INDEXED;
        MPI_Recv(b.memory + MARGIN, b.count, b.type, root, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, b.type, &count);
        MPI_Get_elements(&status, b.type, &elements);
        EXPECT(count, !one_item ? n : spare ? MPI_UNDEFINED : 1, "%s: MPI_Get_count", what);
        EXPECT(elements, n * (fields == 1 ? 1 : 5), "%s: MPI_Get_elements", what);
    }

    unsigned char *want = malloc(b.bytes);
    draw(want, &b, n, hole, seed);
    if (memcmp(b.memory, want, b.bytes) != 0)
        for (size_t i = 0; i < b.bytes; i++)
            EXPECT(b.memory[i], want[i], "%s: byte %ld", what, (long)i - MARGIN);
    free(want);
    free(b.memory);
    MPI_Type_free(&b.type);
}

/* The pairing of layouts shifts from one size to the next, so all 25 pairs recur. */
static void sweep(int record_bytes, int largest_power) {
    static unsigned step, seed;
    for (int power = 0; power <= largest_power; power++)
        for (int delta = -1; delta <= 1; delta++, step++) {
            int n = (1 << power) / record_bytes + delta;
            for (int from = 0; from < LAYOUTS && n > 0; from++, seed++)
                for (int broadcast = 0; broadcast < 2; broadcast++)
                    transfer(broadcast, seed % 3, from, (from + step) % LAYOUTS, n, seed);
        }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 3, "number of ranks");

    fields = 4;
    sweep(17, SCALED(23, 17));
    fields = 1; /* One-byte records land exactly on, below and above each power. */
    sweep(1, SCALED(18, 8));

    MPI_Finalize();
    return 0;
}
