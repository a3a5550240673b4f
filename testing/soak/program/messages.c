/* Point-to-point episodes. The model: messages of one sender that fit a receive are matched in the order sent. */
#include "soak.h"

enum { UNTOUCHED = 0xa5, GUARD = 16, EPISODE_BYTES = 3 << 20 };

/* Blocks of `block` bytes, `stride` apart. */
typedef struct { int block, stride; } Layout;
static const Layout LAYOUTS[] = {{1, 1}, {1, 1}, {1, 1}, {8, 8}, {3, 5}, {8, 16}, {52, 64}, {1000, 1003}};
enum { LAYOUT_COUNT = sizeof LAYOUTS / sizeof *LAYOUTS };

typedef struct {
    int source, destination, tag, length, layout, is_matched;
    uint64_t key;
} Message;

typedef struct {
    int source, tag, room, layout;
    unsigned char *bytes;
} Receive;

typedef enum { EXACT, SOME_ANY_SOURCE, SOME_ANY_TAG, ALL_ANY } Wildcards;

static size_t span(Layout layout, int length) { return (size_t)(length / layout.block + 1) * layout.stride + GUARD; }

/* A buffer as it should be with the message `key` in it. */
static unsigned char *image(Layout layout, int room, uint64_t key, int length) {
    unsigned char *bytes = memset(new_buffer(span(layout, room)), UNTOUCHED, span(layout, room));
    uint64_t *packed = malloc(length + 8);
    for (int i = 0; i <= length / 8; i++) packed[i] = value_at(key, i);
    if (layout.block == layout.stride) memcpy(bytes, packed, length);
    else
        for (int done = 0, at = 0; done < length; done += layout.block, at += layout.stride)
            memcpy(bytes + at, (char *)packed + done, length - done < layout.block ? length - done : layout.block);
    free(packed);
    return bytes;
}

static void make_types(MPI_Datatype *types) {
    for (int i = 0; i < LAYOUT_COUNT; i++) {
        MPI_Datatype block;
        types[i] = MPI_BYTE;
        if (LAYOUTS[i].stride == 1) continue;
        MPI_Type_contiguous(LAYOUTS[i].block, MPI_BYTE, &block);
        MPI_Type_create_resized(block, 0, LAYOUTS[i].stride, &types[i]);
        MPI_Type_commit(&types[i]);
        MPI_Type_free(&block);
    }
}

static int write_script(Player *player, Message *messages, int most) {
    Random *script = &player->script;
    int largest = any_size(script, player->largest), crowded = below(script, 3 * player->size), count = 0;
    /* A wildcard receive needs room for the longest, so every message is charged that. */
    for (long bytes = 0; count < most && bytes < EPISODE_BYTES; bytes += largest) {
        Message *message = &messages[count++];
        message->source = below(script, player->size);
        message->destination = crowded < player->size ? crowded : below(script, player->size);
        message->tag = player->first_tag + below(script, TAGS_PER_EPISODE);
        message->layout = below(script, LAYOUT_COUNT);
        message->length = below(script, 2) ? any_size(script, largest) : below(script, largest + 1);
        message->length -= message->length % LAYOUTS[message->layout].block;
        message->key = draw(script);
    }
    return count;
}

/* Receives for this rank's messages, such that any legal matching completes them all. */
static int plan_receives(Player *player, const Message *messages, int count, Wildcards wildcards, Receive *receives) {
    int planned = 0, longest = 0;
    uint64_t chosen = draw(&player->whim);
    for (const Message *message = messages; message < messages + count; message++) {
        if (message->destination != player->rank) continue;
        Receive receive = {message->source, message->tag, .layout = below(&player->whim, LAYOUT_COUNT)};
        if (wildcards == ALL_ANY || (wildcards == SOME_ANY_SOURCE && chosen >> message->tag % 64 & 1))
            receive.source = MPI_ANY_SOURCE;
        if (wildcards == ALL_ANY || (wildcards == SOME_ANY_TAG && chosen >> message->source & 1))
            receive.tag = MPI_ANY_TAG;
        int place = below(&player->whim, planned + 1);
        receives[planned++] = receives[place];
        receives[place] = receive;
        if (message->length > longest) longest = message->length;
    }
    for (int i = 0; i < planned; i++) {
        receives[i].room = longest;
        receives[i].bytes = image(LAYOUTS[receives[i].layout], longest, 0, 0);
    }
    return planned;
}

static void start_send(Player *player, const Message *message, void *bytes, MPI_Datatype type, MPI_Request *request) {
    int count = message->length / LAYOUTS[message->layout].block;
    (below(&player->whim, 5) ? MPI_Isend : MPI_Issend)(bytes, count, type, message->destination, message->tag,
                                                       player->comm, request);
}

static void start_receive(Player *player, Receive *receive, MPI_Datatype type, int may_block, MPI_Request *request) {
    int block = LAYOUTS[receive->layout].block, count = (receive->room + block - 1) / block, found = 0;
    int way = below(&player->whim, 8);
    MPI_Message probed;
    if (way == 0) MPI_Improbe(receive->source, receive->tag, player->comm, &found, &probed, MPI_STATUS_IGNORE);
    if (way == 1 && may_block) found = !MPI_Mprobe(receive->source, receive->tag, player->comm, &probed, MPI_STATUS_IGNORE);
    if (way == 2 && may_block) MPI_Probe(receive->source, receive->tag, player->comm, MPI_STATUS_IGNORE);
    if (found) MPI_Imrecv(receive->bytes, count, type, &probed, request);
    else MPI_Irecv(receive->bytes, count, type, receive->source, receive->tag, player->comm, request);
}

/* Must be called in the order in which the receives were posted. */
static void judge(Player *player, Message *messages, int count, const Receive *receive, MPI_Status *status) {
    Message *due = messages;
    while (due < messages + count &&
           (due->is_matched || due->destination != player->rank || due->source != status->MPI_SOURCE ||
            (receive->tag != MPI_ANY_TAG && receive->tag != due->tag)))
        due++;
    if (due == messages + count || (receive->source != MPI_ANY_SOURCE && receive->source != due->source))
        fail("wrong match: rank %d had no message left for this receive", status->MPI_SOURCE);
    int length;
    MPI_Get_count(status, MPI_BYTE, &length);
    if (status->MPI_TAG != due->tag || length != due->length)
        fail("wrong match: %d bytes with tag %d came from rank %d, not %d with tag %d", length, status->MPI_TAG,
             due->source, due->length, due->tag);
    Layout layout = LAYOUTS[receive->layout];
    unsigned char *expected = image(layout, receive->room, due->key, length);
    if (memcmp(expected, receive->bytes, span(layout, receive->room))) {
        size_t at = 0;
        while (expected[at] == receive->bytes[at]) at++;
        fail("wrong byte at %zu of %d from rank %d, in blocks of %d and %d", at, length, due->source,
             LAYOUTS[due->layout].block, layout.block);
    }
    free_buffer(expected);
    due->is_matched = 1;
    player->messages++;
}

/* Many messages between random ranks, all in flight together, with sends and receives started in a random order. */
void play_exchange(Player *player) {
    int most = 1 + any_size(&player->script, 1500);
    Message *messages = calloc(most, sizeof *messages);
    Receive *receives = calloc(most, sizeof *receives);
    void **sent = calloc(most, sizeof *sent);
    MPI_Request *requests = calloc(2 * most, sizeof *requests);
    MPI_Status *statuses = calloc(2 * most, sizeof *statuses);
    MPI_Datatype types[LAYOUT_COUNT];
    make_types(types);
    int count = write_script(player, messages, most);
    Wildcards wildcards = below(&player->script, 4);
    int planned = plan_receives(player, messages, count, wildcards, receives);

    int posted = 0, sends = 0, eagerness = below(&player->whim, 5);
    for (const Message *message = messages; message < messages + count; message++) {
        if (message->source != player->rank) continue;
        for (; posted < planned && below(&player->whim, 4) < eagerness; posted++)
            start_receive(player, &receives[posted], types[receives[posted].layout], 0, &requests[posted]);
        sent[sends] = image(LAYOUTS[message->layout], message->length, message->key, message->length);
        start_send(player, message, sent[sends], types[message->layout], &requests[planned + sends]);
        sends++;
    }
    dawdle(player);
    for (; posted < planned; posted++)
        start_receive(player, &receives[posted], types[receives[posted].layout], 1, &requests[posted]);
    /* The operations must keep their datatypes alive. */
    for (int i = 0; i < LAYOUT_COUNT; i++) if (types[i] != MPI_BYTE) MPI_Type_free(&types[i]);
    complete(player, planned + sends, requests, statuses);

    for (int i = 0; i < sends; i++) free_buffer(sent[i]);
    for (int i = 0; i < planned; i++) {
        judge(player, messages, count, &receives[i], &statuses[i]);
        free_buffer(receives[i].bytes);
    }
    /* Such a receive could take a message of the next episode. */
    if (wildcards == ALL_ANY) MPI_Barrier(player->comm);
    free(messages), free(receives), free(sent), free(requests), free(statuses);
}

/* Pairs of ranks send small messages with the blocking calls, and now and then change direction. */
void play_stream(Player *player) {
    enum { MOST_WORDS = 40 };
    int partner = (below(&player->script, player->size) + player->size - player->rank) % player->size;
    int turns = 1 + any_size(&player->script, 60), most_words = 1 + any_size(&player->script, MOST_WORDS - 1);
    int burst = 1 + below(&player->script, 1 + player->stream / player->size / player->threads / turns);
    if (below(&player->script, 3) == 0) burst = 1;
    uint64_t key = draw(&player->script), words[MOST_WORDS + 1];
    if (partner == player->rank) return;
    key += value_at(key, partner * player->rank);
    for (int turn = 0; turn < turns; turn++) {
        int is_sender = turn % 2 == (player->rank < partner);
        if (turn % 8 == 0) dawdle(player);
        for (int i = 0; i < burst; i++, key += MOST_WORDS) {
            int count = value_at(key, MOST_WORDS) % (most_words + 1), got;
            if (is_sender) {
                for (int w = 0; w < count; w++) words[w] = value_at(key, w);
                MPI_Send(words, count, MPI_UINT64_T, partner, player->first_tag, player->comm);
                continue;
            }
            MPI_Status status;
            words[count] = UNTOUCHED;
            MPI_Recv(words, MOST_WORDS, MPI_UINT64_T, partner, i % 2 ? MPI_ANY_TAG : player->first_tag, player->comm, &status);
            MPI_Get_count(&status, MPI_UINT64_T, &got);
            if (got != count) fail("wrong match: message %d of rank %d has %d words, not %d", i, partner, got, count);
            for (int w = 0; w <= count; w++)
                if (words[w] != (w < count ? value_at(key, w) : UNTOUCHED))
                    fail("wrong byte in word %d of %d in message %d from rank %d", w, count, i, partner);
            player->messages++;
        }
    }
}
