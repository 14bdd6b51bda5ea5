/* Collectives from `shown` into the box, on the world team and on the active set of all PEs. */

static long sync_words[SHMEM_SYNC_SIZE];

#define TEAM(routine, ...) CHECK(routine(SHMEM_TEAM_WORLD, __VA_ARGS__) == 0)
#define SET(routine, ...) routine(__VA_ARGS__, 0, 0, n, sync_words)

static int broadcast_arrived(size_t size, int written) {
    expect(0, n - 1, 0, written ? 3 * size : 0);
    return memcmp(box, expected, ROOM) == 0;
}

/* PE i gives `first + i * more` elements. */
static int collected(size_t size, size_t first, size_t more) {
    size_t at = 0;
    for (int pe = 0; pe < n; at += (first + pe++ * more) * size) expect(at, pe, 0, (first + pe * more) * size);
    return memcmp(box, expected, ROOM) == 0;
}

/* Each PE gives each PE two elements. */
static int exchanged(size_t size, size_t dst, size_t sst) {
    for (int i = 0; i < 2 * n; i++) expect(i * dst * size, i / 2, (2 * me + i % 2) * sst * size, size);
    return memcmp(box, expected, ROOM) == 0;
}

#define MOVE(ON, routine, T, ...) begin_round(); ON(routine, (T *)box, (const T *)shown.bytes, __VA_ARGS__);
#define MOVES(ON, NAME, N, T, size, root_gets) static void move_##N(void) { \
    MOVE(ON, NAME(, N, broadcast, ), T, 3, n - 1) CHECK(broadcast_arrived(size, root_gets || me != n - 1)); \
    MOVE(ON, NAME(, N, collect, ), T, me) CHECK(collected(size, 0, 1)); \
    MOVE(ON, NAME(, N, fcollect, ), T, 3) CHECK(collected(size, 3, 0)); \
    MOVE(ON, NAME(, N, alltoall, ), T, 2) CHECK(exchanged(size, 1, 1)); \
    MOVE(ON, NAME(, N, alltoalls, ), T, 3, 2, 2) CHECK(exchanged(size, 3, 2)); \
}
#define X(N, T) MOVES(TEAM, TYPED, N, T, sizeof(T), 1)
RMA(X)
#undef X
MOVES(TEAM, SIZED, mem, void, 1, 1)
MOVES(SET, SIZED, 32, void, 4, 0)
MOVES(SET, SIZED, 64, void, 8, 0)

/* An operand is a small number of either sign, times a unit that is not real for the complex types. */
static const float unitf[] = {1, 2};
static const double unitd[] = {1, 2};
#define OPERAND(T, pe, i) ((T)((T)(((pe) * 3 + (i) * 5) % 7 - 3) * unit))
#define REAL_UNIT(T) const T unit = 1;
#define COMPLEX_UNIT(T) T unit; memcpy(&unit, sizeof unit == sizeof unitf ? (const void *)unitf : unitd, sizeof unit);

/* After `call`, the box has `rule` folded over the operands of the PEs below `end`. */
#define FOLD(T, call, end, rule) { \
    T *dest = (T *)box, *source = (T *)shown.bytes; \
    begin_round(); \
    for (int i = 0; i < 5; i++) dest[i] = source[i] = OPERAND(T, me, i); \
    dest[4] = 42; \
    shmem_sync_all(); \
    call; \
    for (int i = 0; i < 4; i++) { \
        T a = (end) ? OPERAND(T, 0, i) : (T)0; \
        for (int pe = 1; pe < (end); pe++) { \
            T b = OPERAND(T, pe, i); \
            a = (T)(rule); \
        } \
        CHECK(dest[i] == a); \
    } \
    CHECK(dest[4] == (T)42); \
}
#define REDUCE(N, T, op, rule) FOLD(T, TEAM(TYPED(, N, op, reduce), dest, source, 4), n, rule)
#define TO_ALL(N, T, op, rule) FOLD(T, shmem_##N##_##op##to_all(dest, source, 4, 0, 0, n, dest + 8, sync_words), n, rule)
#define SCANS(N, T) \
    FOLD(T, TEAM(TYPED(, N, sum_inscan, ), dest, source, 4), me + 1, a + b) \
    FOLD(T, TEAM(TYPED(, N, sum_exscan, ), dest, source, 4), me, a + b)

#define LOGIC(BY, N, T) BY(N, T, and_, a & b) BY(N, T, or_, a | b) BY(N, T, xor_, a ^ b)
#define ORDER(BY, N, T) BY(N, T, max_, a > b ? a : b) BY(N, T, min_, a < b ? a : b)
#define ARITHMETIC(BY, N, T) BY(N, T, sum_, a + b) BY(N, T, prod_, a * b)

#define X(N, T) static void logic_##N(void) { REAL_UNIT(T) LOGIC(REDUCE, N, T) }
RBIT(X)
#undef X
#define X(N, T) static void fold_##N(void) { REAL_UNIT(T) ORDER(REDUCE, N, T) ARITHMETIC(REDUCE, N, T) SCANS(N, T) }
RMA(X)
#undef X
#define X(N, T) static void fold_##N(void) { COMPLEX_UNIT(T) ARITHMETIC(REDUCE, N, T) SCANS(N, T) ARITHMETIC(TO_ALL, N, T) }
COMPLEX(X)
#undef X
#define X(N, T) static void old_logic_##N(void) { REAL_UNIT(T) LOGIC(TO_ALL, N, T) }
ABIT(X)
#undef X
#define X(N, T) static void old_fold_##N(void) { REAL_UNIT(T) ORDER(TO_ALL, N, T) ARITHMETIC(TO_ALL, N, T) }
AORD(X)
#undef X

/* The PEs arrive one by one, and each must then see what the last stored before it came. */
#define SYNCHRONIZES(call) \
    begin_round(); \
    if (me > 0) shmem_int_wait_until((int *)box, SHMEM_CMP_EQ, 1); \
    if (me < n - 1) shmem_int_atomic_set((int *)box, 1, next); \
    ((int *)box)[1] = 7; \
    call; \
    CHECK(shmem_int_g((int *)box + 1, n - 1) == 7);

static void synchronization(void) {
    SYNCHRONIZES(shmem_barrier_all())
    SYNCHRONIZES(shmem_sync_all())
    SYNCHRONIZES(CHECK(shmem_team_sync(SHMEM_TEAM_WORLD) == 0))
    SYNCHRONIZES(shmem_barrier(0, 0, n, sync_words))
    SYNCHRONIZES(shmem_sync(0, 0, n, sync_words))
#ifdef GENERIC
    SYNCHRONIZES(CHECK(shmem_sync(SHMEM_TEAM_WORLD) == 0))
#endif
}

static void check_collectives(void) {
#define X(N, T) move_##N();
    RMA(X) X(mem, ) X(32, ) X(64, )
#undef X
#define X(N, T) logic_##N();
    RBIT(X)
#undef X
#define X(N, T) fold_##N();
    RMA(X) COMPLEX(X)
#undef X
#define X(N, T) old_logic_##N();
    ABIT(X)
#undef X
#define X(N, T) old_fold_##N();
    AORD(X)
#undef X
    synchronization();
    for (size_t i = 0; i < LENGTH(sync_words); i++) CHECK(sync_words[i] == SHMEM_SYNC_VALUE);
}
