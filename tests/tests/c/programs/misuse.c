/* Mistakes. The argument picks one, and a case prints any address that its message should have. */
#include "check.h"
#include <shmemx.h>

#define WORLD SHMEM_TEAM_WORLD
#define WHEN(name) if (strcmp(argv[argc - 1], #name) == 0)

static long global[4], sync_words[SHMEM_SYNC_SIZE];

static void *shown(void *address) {
    printf("%p\n", address);
    fflush(stdout);
    return address;
}

static size_t push_again(void *aggregator, const void *items, size_t nitems, int pe, void *replies) {
    shmemx_aggregator_push(aggregator, items, pe);
    return replies ? nitems : 0;
}

/* An aggregator with one item on its way to that handler. */
static shmemx_aggregator_t in_a_round(void) {
    shmemx_aggregator_t aggregator;
    CHECK(shmemx_aggregator_create(0, &aggregator) == 0);
    shmemx_aggregator_begin(aggregator, 1, push_again, 0, NULL, aggregator);
    shmemx_aggregator_push(aggregator, "x", 0);
    return aggregator;
}

int main(int argc, char **argv) {
    long local[4] = {0};
    shmem_team_t own, column;
    shmem_ctx_t ctx;

    WHEN(early_my_pe) shmem_my_pe();
    WHEN(early_long_p) shmem_long_p(global, 1, 0);
    WHEN(early_long_iput) shmem_long_iput(global, local, 0, 0, 1, 0);
    WHEN(early_quiet) shmem_quiet();
    WHEN(early_malloc) shmem_malloc(8);
    WHEN(early_barrier_all) shmem_barrier_all();
    WHEN(early_long_test) shmem_long_test(global, SHMEM_CMP_EQ, 0);
    WHEN(early_finalize) shmem_finalize();

    shmem_init();
    int me = shmem_my_pe();
    char *heap = shmem_malloc(64);
    CHECK(shmem_team_split_2d(WORLD, 1, NULL, 0, &own, NULL, 0, &column) == 0);
    CHECK(shmem_team_create_ctx(own, 0, &ctx) == 0);

    WHEN(stack_address) shmem_long_p(shown(local), 1, 0);
    WHEN(malloc_address) shmem_ctx_longdouble_g(ctx, shown(malloc(32)), 0);
    WHEN(null_address) shmem_putmem(NULL, local, 1, 0);
    WHEN(past_the_heap) shmem_getmem(local, shown(heap), 1 << 30, 0);
    WHEN(past_the_globals) shmem_int32_iput(shown(global), (int32_t *)local, 100000000, 1, 2, 0);
    WHEN(count_overflows) shmem_put64(heap, local, SIZE_MAX / 8 + 2, 0);
    WHEN(pe_too_large) shmem_int_atomic_inc((int *)heap, 2);
    WHEN(pe_negative) shmem_double_g((double *)heap, -1);
    WHEN(pe_outside_team) shmem_ctx_long_put(ctx, global, local, 1, 1);
    WHEN(pe_in_quiet_list) shmem_pe_quiet((int[]){0, 9}, 2);
    WHEN(misaligned_atomic) shmem_int64_atomic_fetch_add(shown(heap + 2), 1, 0);
    WHEN(misaligned_put) shmem_int_put(shown(heap + 1), (int *)local, 1, 0);
    WHEN(zero_stride) shmem_long_iget(local, global, 0, 1, 2, 0);
    WHEN(bad_signal_operator) shmem_putmem_signal(global, local, 1, (uint64_t *)heap, 1, 7, 0);
    WHEN(bad_comparison) shmem_long_wait_until(global, 77, 0);
    WHEN(wait_on_the_stack) shmem_long_test_any(shown(local), 4, NULL, SHMEM_CMP_EQ, 0);
    WHEN(lock_on_the_stack) shmem_set_lock(shown(local));
    WHEN(double_free) shmem_free(heap), shmem_free(shown(heap));
    WHEN(invalid_context) shmem_ctx_long_p(SHMEM_CTX_INVALID, global, 1, 0);
    WHEN(context_destroyed_with_its_team) shmem_team_destroy(own), shmem_ctx_destroy(shown(ctx));
    WHEN(invalid_team) shmem_long_sum_reduce(SHMEM_TEAM_INVALID, global, local, 1);
    WHEN(team_destroyed_twice) shmem_team_destroy(own), shmem_team_destroy(shown(own));
    WHEN(world_destroyed) shmem_team_destroy(WORLD);
    WHEN(bad_root) shmem_long_broadcast(WORLD, global, local, 1, 5);
    WHEN(dest_on_the_stack) shmem_long_fcollect(WORLD, shown(local), global, 1);
    WHEN(negative_count) shmem_long_sum_to_all(global, local, -1, 0, 0, 2, global + 1, sync_words);
    WHEN(bad_active_set) shmem_barrier(0, 1, 2, sync_words);
    WHEN(push_in_a_handler) shmemx_aggregator_end(in_a_round());
    WHEN(push_to_no_pe) shmemx_aggregator_push(in_a_round(), "x", -1);
    WHEN(destroy_in_a_round) shmemx_aggregator_destroy(in_a_round());
    WHEN(push_outside_a_round) {
        shmemx_aggregator_t aggregator;
        CHECK(shmemx_aggregator_create(0, &aggregator) == 0);
        shmemx_aggregator_push(aggregator, "x", 0);
    }
    WHEN(unequal_allocations) shmem_malloc(8 << me);
    WHEN(unequal_types) {
        if (me == 0) shmem_int64_sum_reduce(WORLD, (int64_t *)heap, (int64_t *)heap, 1);
        else shmem_double_sum_reduce(WORLD, (double *)heap, (double *)heap, 1);
    }
    WHEN(early_return) {
        if (me == 1) return 0;
        shmem_barrier_all();
    }
    shmem_finalize();
    WHEN(after_finalize) if (me == 0) shmem_quiet();
}
