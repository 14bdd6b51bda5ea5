/* Aggregation. Each PE pushes the numbers below COUNT to PEs in turn, and the odd ones get a reply. */

enum { COUNT = 500 };
struct numbered {
    int pe, number, square;
};
struct tally {
    int items, replies;
    struct numbered pushed;
};

static size_t on_items(void *arg, const void *items, size_t nitems, int pe, void *replies) {
    struct tally *tally = (struct tally *)arg;
    size_t written = 0;
    for (size_t i = 0; i < nitems; i++) {
        struct numbered item = ((const struct numbered *)items)[i];
        CHECK(item.pe == pe && item.number % n == me && item.square == item.number * item.number);
        tally->items += item.number;
        if (replies && item.number % 2) ((short *)replies)[written++] = (short)item.number;
    }
    /* The push that runs this handler has taken its item already. */
    tally->pushed.square = -1;
    return written;
}

static void on_replies(void *arg, const void *replies, size_t nreplies, int pe) {
    for (const short *reply = (const short *)replies; nreplies-- > 0; reply++) {
        CHECK(*reply % n == pe);
        ((struct tally *)arg)->replies += *reply;
    }
}

static void check_aggregation(void) {
    shmemx_aggregator_t aggregator;
    CHECK(shmemx_aggregator_create(256, &aggregator) == 0);
    for (int replying = 0; replying < 2; replying++) {
        struct tally tally = {0, 0, {0, 0, 0}};
        int mine = 0;
        shmemx_aggregator_begin(aggregator, sizeof tally.pushed, on_items, replying * sizeof(short),
                                replying ? on_replies : NULL, &tally);
        for (int number = 0; number < COUNT; number++) {
            struct numbered item = {me, number, number * number};
            tally.pushed = item;
            shmemx_aggregator_push(aggregator, &tally.pushed, number % n);
            if (number % n == me) mine += number;
        }
        shmemx_aggregator_poll(aggregator);
        CHECK(tally.items > 0);
        shmemx_aggregator_end(aggregator);
        CHECK(tally.items == n * mine && tally.replies == replying * (COUNT / 2) * (COUNT / 2));
    }
    shmemx_aggregator_destroy(aggregator);
}
