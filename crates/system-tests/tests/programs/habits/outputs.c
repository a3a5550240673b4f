/*
 * What Open MPI and MPICH both put in outputs that the standard leaves open, and which they both leave alone.
 *
 * ranks: 2
 */
#include "check.h"

enum { OLD = 77 };

static MPI_Status old_status(void) { return (MPI_Status){.MPI_SOURCE = OLD, .MPI_TAG = OLD, .MPI_ERROR = OLD}; }

static int is_old(MPI_Status status) { return status.MPI_SOURCE == OLD && status.MPI_TAG == OLD && status.MPI_ERROR == OLD; }

static void messages(int peer) {
    MPI_Status status = old_status(), statuses[2] = {status, status};
    MPI_Request requests[2];
    MPI_Message message = MPI_MESSAGE_NO_PROC;
    int out = 1, in, flag, index;
    MPI_Iprobe(peer, 1, MPI_COMM_WORLD, &flag, &status);
    MPI_Improbe(peer, 1, MPI_COMM_WORLD, &flag, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);
    MPI_Irecv(&in, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, requests);
    MPI_Test(requests, &flag, &status);
    MPI_Testany(1, requests, &index, &flag, &status);
    CHECK(is_old(status), "calls that found nothing");
    MPI_Cancel(requests);
    MPI_Test(requests, &flag, &status);
    CHECK(flag, "a receive is cancelled at once");
    EXPECT(status.MPI_ERROR, OLD);

    MPI_Isend(&out, 1, MPI_INT, peer, 2, MPI_COMM_WORLD, requests);
    CHECK(requests[0] != MPI_REQUEST_NULL);
    MPI_Irecv(&in, 1, MPI_INT, peer, 2, MPI_COMM_WORLD, requests + 1);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);
}

static void reductions(int rank) {
    int five = 5, result = OLD;
    MPI_Exscan(&five, &result, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(result, rank == 0 ? OLD : 5);
    result = OLD;
    MPI_Reduce(&five, &result, 1, MPI_INT, MPI_SUM, 1, MPI_COMM_WORLD);
    EXPECT(result, rank == 0 ? OLD : 10);
    MPI_Allreduce(&five, &result, 1, MPI_INT, MPI_LOR, MPI_COMM_SELF);
    EXPECT(result, 5, "one operand stays as it is");
}

/* A server may write what it received, and then answer the source that is in the same status. */
static void files(void) {
    MPI_Status status = old_status();
    MPI_File file;
    int data[2] = {1, OLD}, count;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, data, 1, MPI_INT, &status);
    MPI_File_read_at(file, 0, data, 2, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(is_old(status) && count == 1 && data[1] == OLD);
    MPI_File_close(&file);
}

static void objects(void) {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    int size, dims[3] = {0};
    MPI_Info_create(&info);
    for (const char *letter = "bcab"; *letter; letter++) MPI_Info_set(info, (char[]){*letter, 0}, "1");
    for (int i = 0; i < 3; i++) {
        MPI_Info_get_nthkey(info, i, key);
        EXPECT(key[0], "bca"[i]);
    }
    MPI_Info_free(&info);
    MPI_Pack_size(3, MPI_INT, MPI_COMM_WORLD, &size);
    EXPECT(size, 3 * sizeof(int));
    MPI_Dims_create(48, 3, dims);
    CHECK(dims[0] == 4 && dims[1] == 4 && dims[2] == 3);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    messages(1 - world_rank());
    reductions(world_rank());
    files();
    objects();
    return MPI_Finalize();
}
