/* What programs do between init and finalize. */
#include "check.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD SHMEM_TEAM_WORLD
static int me, n, next;
static long sync_words[_SHMEM_REDUCE_SYNC_SIZE], work[_SHMEM_REDUCE_MIN_WRKDATA_SIZE];

static void a_gibibyte(void) {
    char *block = shmem_malloc(1 << 30);
    shmem_char_p(&block[(1 << 30) - 1], 9, next);
    shmem_barrier_all();
    CHECK(block[(1 << 30) - 1] == 9);
}

static void too_much(void) {
    char *block = shmem_malloc(100);
    *block = 3;
    CHECK(!shmem_malloc(8 << 20) && !shmem_calloc(SIZE_MAX / 2 + 2, 2) && !shmem_align(24, 8));
    CHECK(!shmem_realloc(block, SIZE_MAX) && *block == 3 && shmem_malloc(1 << 20));
}

static void collectives_in_place_and_from_the_stack(void) {
    static long data[20000];
    for (size_t count = 1; count <= LENGTH(data); count *= 26) {
        long local[LENGTH(data)];
        for (size_t i = 0; i < count; i++) data[i] = local[i] = (long)i + me;
        shmem_long_broadcast(WORLD, data, data, count, 1);
        CHECK(data[count - 1] == (long)count);
        shmem_long_sum_to_all(data, data, (int)count, 0, 0, n, work, sync_words);
        CHECK(data[count - 1] == n * (long)count);
        shmem_long_max_reduce(WORLD, data, local, count);
        CHECK(data[count - 1] == (long)count + n - 2);
    }
}

static void zero_lengths_with_null_pointers(void) {
    static uint64_t signal;
    shmem_long_put(NULL, NULL, 0, next);
    shmem_getmem_nbi(NULL, NULL, 0, next);
    shmem_int_iput(NULL, NULL, 1, 1, 0, next);
    shmem_pe_quiet(NULL, 0);
    shmem_putmem_signal(NULL, NULL, 0, &signal, 1, SHMEM_SIGNAL_ADD, next);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_NE, 0) == 1);
    CHECK(shmem_int_wait_until_any(NULL, 0, NULL, SHMEM_CMP_EQ, 0) == SIZE_MAX);
    CHECK(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 0) == 1);
    CHECK(!shmem_broadcastmem(WORLD, NULL, NULL, 0, 0) && !shmem_int_collect(WORLD, NULL, NULL, 0));
    CHECK(!shmem_int_fcollect(WORLD, NULL, NULL, 0) && !shmem_int_alltoalls(WORLD, NULL, NULL, 1, 1, 0));
    CHECK(!shmem_int_sum_reduce(WORLD, NULL, NULL, 0) && !shmem_int_sum_exscan(WORLD, NULL, NULL, 0));
}

/* No PE calls quiet, and the target of the first put does not call the library at all. */
static void spinning_on_loads_and_atomics(void) {
    static volatile long loaded;
    static long fetched, waited;
    static uint64_t signal;
    shmem_long_p((long *)&loaded, 1, next);
    while (!loaded) continue;
    shmem_long_atomic_inc(&fetched, 0);
    while (shmem_long_atomic_fetch(&fetched, 0) < n) continue;
    shmem_signal_set(&signal, 1, next);
    while (!shmem_signal_fetch(&signal)) continue;
    if (me == 0) usleep(20000);
    shmem_p(&waited, 8, next);
    shmem_wait_until(&waited, SHMEM_CMP_NE, 0);
    CHECK(waited == 8);
}

/* PEs 0 and 2 are one set, and 1 and 2 another. */
static void active_subsets(void) {
    static int sum;
    static int64_t value;
    for (int round = 0; round < 20; round++) {
        int mine = round + me, start = round % 2;
        int64_t sent = mine;
        if (me != start && me != 2) continue;
        value = -1;
        shmem_barrier(start, 1 - start, 2, sync_words);
        shmem_int_sum_to_all(&sum, &mine, 1, start, 1 - start, 2, (int *)work, sync_words);
        shmem_broadcast64(&value, &sent, 1, 1, start, 1 - start, 2, sync_words);
        CHECK(sum == 2 * round + start + 2 && value == (me == 2 ? -1 : round + 2));
    }
}

/* The data goes round the root's stage several times, and the root's dest stays as it was. */
static void a_long_active_set_broadcast(void) {
    enum { WORDS = 100003 };
    int64_t *source = shmem_malloc(8 * WORDS), *dest = shmem_calloc(WORDS, 8);
    for (int root = 0; root < n; root++) {
        for (int i = 0; i < WORDS; i++) source[i] = 10 * i + me, dest[i] = -1;
        shmem_barrier_all();
        shmem_broadcast64(dest, source, WORDS, root, 0, 0, n, sync_words);
        for (int i = 0; i < WORDS; i++) CHECK(dest[i] == (me == root ? -1 : 10 * i + root));
    }
}

static void fork_keeps_globals_apart(void) {
    static volatile long value = 1;
    int status;
    if (fork() == 0) exit(value++ == 1 ? 0 : 1);
    CHECK(wait(&status) > 0 && status == 0 && value == 1 && system("true") == 0);
    shmem_barrier_all();
    shmem_long_p((long *)&value, 7, next);
    shmem_barrier_all();
    CHECK(value == 7);
}

enum { THREADS = 3, ROUNDS = 30 };
static shmem_team_t teams[THREADS];
static long count;

static void *worker(void *team) {
    static long own_sync[THREADS][SHMEM_SYNC_SIZE], sums[THREADS];
    long thread = (shmem_team_t *)team - teams;
    for (long round = 0; round < ROUNDS; round++) {
        shmem_ctx_t ctx;
        long mine = thread * 100 + round;
        CHECK(shmem_ctx_create(round % 2 ? SHMEM_CTX_PRIVATE : 0, &ctx) == 0);
        shmem_atomic_inc(ctx, &count, next);
        shmem_atomic_inc(&count, next);
        shmem_ctx_destroy(ctx);
        CHECK(shmem_sum_reduce(teams[thread], &sums[thread], &mine, 1) == 0 && sums[thread] == n * mine);
        shmem_long_max_to_all(&sums[thread], &mine, 1, 0, 0, n, work, own_sync[thread]);
        CHECK(sums[thread] == mine);
    }
    return NULL;
}

static void threads_share_teams_and_contexts(void) {
    pthread_t threads[THREADS];
    int level;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) == 0 && level == SHMEM_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) CHECK(shmem_team_split_strided(WORLD, 0, 1, n, NULL, 0, &teams[i]) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, worker, &teams[i]) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    shmem_finalize();
    CHECK(count == 2 * THREADS * ROUNDS);
}

static void many_teams_and_contexts(void) {
    static shmem_team_t many[300];
    for (size_t i = 0; i < LENGTH(many); i++) {
        shmem_ctx_t ctx;
        CHECK(shmem_team_split_strided(i ? many[i - 1] : WORLD, n - 1, -1, n, NULL, 0, &many[i]) == 0);
        CHECK(shmem_team_create_ctx(many[i], 0, &ctx) == 0);
        shmem_ctx_long_atomic_inc(ctx, &count, 0);
    }
    for (size_t i = 0; i < LENGTH(many); i++) shmem_team_destroy(many[i]);
    shmem_sync_all();
    CHECK(count == (me == 0 || me == n - 1 ? n * 150 : 0));
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {
        CASE(a_gibibyte), CASE(too_much), CASE(collectives_in_place_and_from_the_stack),
        CASE(zero_lengths_with_null_pointers), CASE(spinning_on_loads_and_atomics), CASE(active_subsets),
        CASE(a_long_active_set_broadcast), CASE(fork_keeps_globals_apart), CASE(threads_share_teams_and_contexts),
        CASE(many_teams_and_contexts)};
    shmem_init();
    me = shmem_my_pe();
    n = shmem_n_pes();
    next = (me + 1) % n;
    run_case(cases, LENGTH(cases), argv[argc - 1]);
    shmem_finalize();
}
