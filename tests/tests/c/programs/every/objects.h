/* The routines that have no type: setup, memory, teams, contexts and locks. */

#if SHMEM_MAJOR_VERSION != 1 || _SHMEM_MINOR_VERSION != 6 || SHMEM_SYNC_VALUE != 0 || _SHMEM_REDUCE_SYNC_SIZE < 1
#error "the constants must work in the preprocessor"
#endif
static shmem_team_t static_teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, SHMEM_TEAM_INVALID};
static shmem_ctx_t static_contexts[] = {SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID};

static int is_initialized(void) {
    int initialized = -1;
    shmem_query_initialized(&initialized);
    return initialized;
}

static void check_setup(void) {
    char name[SHMEM_MAX_NAME_LEN];
    int major, minor, level;
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CHECK(major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION && strcmp(name, SHMEM_VENDOR_STRING) == 0);

    CHECK(!is_initialized());
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) == 0 && level == SHMEM_THREAD_MULTIPLE);
    shmem_init();
    shmem_finalize();
    shmem_query_thread(&level);
    CHECK(is_initialized() && level == SHMEM_THREAD_MULTIPLE);
    shmem_finalize();
    CHECK(!is_initialized());

    start_pes(0);
    shmem_pcontrol(2, "ignored");
    shmem_query_thread(&level);
    me = shmem_my_pe();
    n = shmem_n_pes();
    CHECK(level == SHMEM_THREAD_SERIALIZED && me >= 0 && me < n && _my_pe() == me && _num_pes() == n);
}

/* Whether a block is symmetric. It leaves the previous PE's number there. */
static int is_symmetric(void *block) {
    shmem_int_p((int *)block, me, next);
    shmem_barrier_all();
    return *(int *)block == prev && (uintptr_t)block % 16 == 0;
}

#define HEAP(malloc, align, realloc, free) { \
    void *first = malloc(100), *aligned = align(4096, 8); \
    CHECK(is_symmetric(first) && is_symmetric(aligned) && (uintptr_t)aligned % 4096 == 0); \
    int *grown = (int *)realloc(first, 1 << 16); \
    CHECK(*grown == prev && is_symmetric(grown + 16000)); \
    CHECK(realloc(grown, 0) == NULL && malloc(0) == NULL); \
    free(aligned); \
    free(NULL); \
    CHECK(realloc(NULL, 100) == first); \
    free(first); \
}

static void memory(void) {
    HEAP(shmem_malloc, shmem_align, shmem_realloc, shmem_free)
    HEAP(shmalloc, shmemalign, shrealloc, shfree)
    int local = 0, *block = (int *)shmem_malloc_with_hints(64, SHMEM_MALLOC_ATOMICS_REMOTE);
    block[1] = 1;
    CHECK(is_symmetric(block));
    shmem_free(block);
    block = (int *)shmem_calloc(16, sizeof(int));
    CHECK(block[1] == 0 && is_symmetric(block) && shmem_calloc(0, 4) == NULL);

    CHECK(shmem_pe_accessible(next) && !shmem_pe_accessible(n) && !shmem_pe_accessible(-1));
    CHECK(shmem_addr_accessible(block, next) && shmem_addr_accessible(&me, next));
    CHECK(!shmem_addr_accessible(&local, next) && !shmem_addr_accessible(block, n));
    CHECK(shmem_ptr(&me, me) == &me && !shmem_ptr(&local, me) && !shmem_team_ptr(SHMEM_TEAM_INVALID, block, 0));
    for (int pe = 0; pe < n; pe++) {
        int place = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED);
        int *theirs = (int *)shmem_ptr(block, pe);
        CHECK(place < 0 ? !theirs : *theirs == (pe + n - 1) % n);
        CHECK(shmem_team_ptr(SHMEM_TEAM_SHARED, block, place) == theirs);
    }
    shmem_free(block);
}

static void teams(void) {
    shmem_team_t world = static_teams[0], invalid = static_teams[2], evens, row, column;
    shmem_team_config_t config = {3}, seen = {-1};
    CHECK(shmem_team_split_strided(world, 0, 2, (n + 1) / 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &evens) == 0);
    CHECK(shmem_team_my_pe(evens) == (me % 2 ? -1 : me / 2));
    CHECK(shmem_team_n_pes(evens) == (me % 2 ? -1 : (n + 1) / 2));
    CHECK(shmem_team_translate_pe(evens, me / 2, world) == (me % 2 ? -1 : me));
    CHECK((shmem_team_get_config(evens, SHMEM_TEAM_NUM_CONTEXTS, &seen) != 0) == me % 2);
    CHECK(seen.num_contexts == (me % 2 ? -1 : 3));
    shmem_team_destroy(evens);

    CHECK(shmem_team_split_2d(world, 2, NULL, 0, &row, &config, SHMEM_TEAM_NUM_CONTEXTS, &column) == 0);
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    CHECK(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &seen) == 0 && seen.num_contexts == 0);
    CHECK(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &seen) == 0 && seen.num_contexts == 3);
    CHECK(shmem_team_get_config(row, 0, NULL) == 0);
    shmem_team_destroy(row);
    shmem_team_destroy(column);

    CHECK(shmem_team_split_strided(world, 0, 1, n + 1, NULL, 0, &row) != 0 && row == invalid);
    CHECK(shmem_team_split_2d(invalid, 1, NULL, 0, &row, NULL, 0, &column) != 0 && column == invalid);
}

static void contexts(void) {
    shmem_ctx_t own, none = static_contexts[0];
    shmem_team_t team;
    shmem_ctx_session_config_t config = {100};
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE, &own) == 0);
    CHECK(shmem_ctx_get_team(own, &team) == 0 && team == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(ctx, &team) == 0 && shmem_team_my_pe(team) == n - 1 - me);
    begin_round();
    shmem_ctx_session_start(own, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    for (int i = 0; i < 100; i++) shmem_ctx_int_atomic_inc(own, (int *)box, next);
    shmem_ctx_session_stop(own);
    shmem_ctx_destroy(own);
    shmem_sync_all();
    CHECK(*(int *)box == 100);

    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &none) != 0 && none == SHMEM_CTX_INVALID);
    CHECK(shmem_ctx_get_team(none, &team) != 0 && team == SHMEM_TEAM_INVALID);
    shmem_ctx_session_start(none, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    shmem_ctx_session_stop(none);
    shmem_ctx_fence(none);
    shmem_ctx_quiet(none);
    shmem_ctx_pe_quiet(none, &me, 1);
    shmem_ctx_destroy(none);
}

static void locks(void) {
    static long lock;
    begin_round();
    for (int i = 0; i < 5; i++) {
        shmem_set_lock(&lock);
        shmem_int_p((int *)box, shmem_int_g((int *)box, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(shmem_int_g((int *)box, 0) == 5 * n);
    if (me == 0) CHECK(shmem_test_lock(&lock) == 0);
    shmem_barrier_all();
    if (me != 0) CHECK(shmem_test_lock(&lock) == 1);
    shmem_barrier_all();
    if (me == 0) shmem_clear_lock(&lock);
}

static void check_objects(void) {
    memory();
    teams();
    contexts();
    locks();
}
