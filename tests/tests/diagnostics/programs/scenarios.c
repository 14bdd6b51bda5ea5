/* Programs that go wrong, or only seem to. scenarios.rs has most of them too. They run on four PEs. */
#include <pthread.h>
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Longer, in seconds, than it takes to find that a job is stuck. */
#define SLOW 3
#define IS(name) (strcmp(scenario, name) == 0)

static long lock, global_flag, p_sync[SHMEM_SYNC_SIZE];
static pthread_barrier_t both;

static void *set_flags_late(void *flag) {
    sleep(SLOW);
    for (int pe = 0; pe < 4; pe++) shmem_int64_atomic_set(flag, 5, pe);
    return NULL;
}

static void *put_once(void *flag) {
    shmem_int64_p(flag, 1, shmem_my_pe());
    pthread_barrier_wait(&both);
    return NULL;
}

static void play(const char *scenario) {
    static int64_t source[1024];
    const shmem_team_t world = SHMEM_TEAM_WORLD;
    const int me = shmem_my_pe(), odd = me == 2, next = (me + 1) % 4;
    int64_t *words = shmem_calloc(1024, sizeof *words), *flag = &words[1];
    pthread_t threads[2];
    shmem_team_t evens;
    shmem_team_split_strided(world, 0, 2, 2, NULL, 0, &evens);

    if (IS("kind")) {
        if (odd) shmem_barrier_all();
        else shmem_int64_broadcast(world, words, source, 4, 0);
    } else if (IS("size")) {
        shmem_int64_broadcast(world, words, source, odd ? 2 : 4, 0);
    } else if (IS("root")) {
        shmem_int64_broadcast(world, words, source, 4, odd);
    } else if (IS("type") && odd) {
        shmem_double_sum_reduce(world, (double *)words, (double *)words, 1);
    } else if (IS("operator") && odd) {
        shmem_int64_max_reduce(world, words, words, 1);
    } else if (IS("type") || IS("operator")) {
        shmem_int64_sum_reduce(world, words, words, 1);
    } else if (IS("allocation")) {
        shmem_malloc(odd ? 2000 : 1000);
    } else if (IS("team-kind")) {
        if (odd) shmem_team_sync(evens);
        else if (me == 0) shmem_int64_sum_reduce(evens, words, words, 1);

    } else if (IS("skips-barrier")) {
        if (!odd) shmem_barrier_all();
    } else if (IS("returns-before-barrier")) {
        if (odd) exit(0);
        shmem_barrier_all();
    } else if (IS("all-return")) {
        exit(0);
    } else if (IS("leaves-team")) {
        if (me == 0) shmem_team_sync(evens);
    } else if (IS("leaves-active-set")) {
        if (me == 0) shmem_barrier(0, 1, 2, p_sync);
    } else if (IS("leaves-waiters")) {
        if (!odd) shmem_int64_wait_until(flag, SHMEM_CMP_EQ, 5);
    } else if (IS("leaves-waiters-on-global")) {
        if (odd) exit(0);
        shmem_long_wait_until(&global_flag, SHMEM_CMP_EQ, 5);
    } else if (IS("leaves-lock")) {
        if (odd) shmem_set_lock(&lock);
        shmem_barrier_all();
        if (!odd) shmem_set_lock(&lock);
    } else if (IS("crossed-teams")) {
        if (odd) shmem_team_sync(evens);
        else shmem_barrier_all();
    } else if (IS("barrier-under-lock")) {
        shmem_set_lock(&lock);
        shmem_barrier_all();
    } else if (IS("lost-signal")) {
        if (odd) shmem_int64_wait_until(flag, SHMEM_CMP_EQ, 5);
        shmem_barrier_all();
    } else if (IS("computes")) {
        if (odd) dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
        while (odd) pause();
        shmem_barrier_all();

    } else if (IS("slow")) {
        if (odd) sleep(SLOW);
    } else if (IS("slow-thread")) {
        if (odd) pthread_create(threads, NULL, set_flags_late, flag);
        if (me != 0) shmem_int64_wait_until(flag, SHMEM_CMP_EQ, 5);
        if (odd) pthread_join(threads[0], NULL);
    } else if (IS("long-transfer")) {
        char *block = shmem_malloc(8 << 20);
        if (odd) shmem_putmem_signal_nbi(block, block, 8 << 20, (uint64_t *)flag, 5, SHMEM_SIGNAL_SET, 1);
        if (odd || me == 1) shmem_int64_wait_until(flag, SHMEM_CMP_EQ, 5);
        if (me == 1) shmem_int64_atomic_set(flag, 5, 2);
    } else if (IS("all-fail")) {
        shmem_int64_p(flag, 1, 9);

    } else if (IS("ring")) {
        for (int i = 0; i <= me; i++) shmem_int64_put(words, source, 1024, next);
        if (odd) usleep(300000);
        shmem_barrier_all();
        shmem_set_lock(&lock);
        shmem_clear_lock(&lock);
    } else if (IS("repeats")) {
        shmem_int64_put(words, source, 1, next);
    } else if (IS("many-calls")) {
        for (int i = 0; odd && i < 100000; i++) shmem_int64_p(flag, 1, me);
    } else if (IS("threads")) {
        pthread_barrier_init(&both, NULL, 2);
        for (int round = 0; round < 10; round++) {
            for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, put_once, flag);
            for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        }
    } else {
        abort();
    }
}

int main(int argc, char **argv) {
    const char *scenario = argv[argc - 1];
    for (int left = IS("repeats") ? 3 : 1; left > 0; left--) {
        int provided;
        shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
        play(scenario);
        shmem_finalize();
    }
    return 0;
}
