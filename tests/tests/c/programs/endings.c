/* The ways a program ends. */
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

static long value = 42;

/* PE 0 still reads the others' memory after they have returned. */
static void no_finalize(void) {
    start_pes(0);
    start_pes(0);
    if (_my_pe() != 0) return;
    usleep(50000);
    CHECK(shmem_long_g(&value, _num_pes() - 1) == 42);
}

/* A child of fork runs the handler too, and is not a PE. */
static void finalize_from_atexit(void) {
    int status;
    atexit(shmem_finalize);
    shmem_init();
    if (shmem_my_pe() == 0) {
        if (fork() == 0) exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
    shmem_barrier_all();
}

static void finalize_twice(void) {
    shmem_init();
    atexit(shmem_finalize);
    int me = shmem_my_pe();
    shmem_finalize();
    CHECK(shmem_my_pe() == me && shmem_n_pes() == 3);
}

/* Finalize completes a context's put, and frees the context, its team and the heap. */
static void init_again_with_things_left_over(void) {
    void *first = NULL;
    for (long round = 0; round < 3; round++) {
        static long seen[3];
        shmem_team_t team;
        shmem_ctx_t ctx;
        shmem_init();
        void *block = shmem_malloc(1000);
        first = first ? first : block;
        CHECK(block == first);
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 3, NULL, 0, &team) == 0);
        CHECK(shmem_team_create_ctx(round ? team : SHMEM_TEAM_WORLD, 0, &ctx) == 0);
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
        shmem_ctx_long_atomic_add(ctx, &seen[round], 5, (shmem_my_pe() + 1) % 3);
        shmem_finalize();
        CHECK(seen[round] == 5);
    }
}

/* One PE computes and one is in a barrier. */
static void global_exit(void) {
    shmem_init();
    printf("unflushed ");
    shmem_barrier_all();
    if (shmem_my_pe() == 1) shmem_global_exit(7);
    if (shmem_my_pe() == 2) shmem_barrier_all();
    for (;;) continue;
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {CASE(no_finalize), CASE(finalize_from_atexit), CASE(finalize_twice),
                                      CASE(init_again_with_things_left_over), CASE(global_exit)};
    run_case(cases, LENGTH(cases), argv[argc - 1]);
}
