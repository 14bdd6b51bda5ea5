/* Puts, gets and signals. Each round puts `shown` into the next PE's box, and gets its `shown`. */

static uint64_t signal_word;

/* Whether both transfers moved `count` blocks of `block` elements, at strides of 5 and 3, and nothing else. */
static int arrived(size_t size, size_t block, size_t count) {
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++) expect(i * 5 * size, prev, i * 3 * size, block * size);
    int put_arrived = memcmp(box, expected, ROOM) == 0;
    for (size_t i = 0; i < count; i++) expect(i * 5 * size, next, i * 3 * size, block * size);
    return put_arrived && memcmp(got.bytes, expected, ROOM) == 0;
}

/* Whether seven elements are in the box once the signal has this value. */
static int signalled(size_t size, uint64_t value) {
    expect(0, prev, 0, 7 * size);
    return shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, value) == value && memcmp(box, expected, ROOM) == 0;
}

#define TRANSFER(NAME, C, N, T, size, kind, suffix, block, count, ...) \
    begin_round(); \
    ON_##C(NAME(C, N, kind##put, suffix), (T *)box, (const T *)shown.bytes, __VA_ARGS__); \
    ON_##C(NAME(C, N, kind##get, suffix), (T *)got.bytes, (const T *)shown.bytes, __VA_ARGS__); \
    QUIET_##C(); \
    CHECK(arrived(size, block, count));

#define CONTIGUOUS(NAME, C, N, T, size) \
    TRANSFER(NAME, C, N, T, size, , , 7, 1, 7) \
    TRANSFER(NAME, C, N, T, size, , _nbi, 7, 1, 7) \
    begin_round(); \
    ON_##C(NAME(C, N, put, _signal), (T *)box, (const T *)shown.bytes, 7, &signal_word, 1ull << 40, SHMEM_SIGNAL_SET); \
    CHECK(signalled(size, 1ull << 40)); \
    begin_round(); \
    ON_##C(NAME(C, N, put, _signal_nbi), (T *)box, (const T *)shown.bytes, 7, &signal_word, 2, SHMEM_SIGNAL_ADD); \
    CHECK(signalled(size, (1ull << 40) + 2)); \
    QUIET_##C();

#define STRIDED(NAME, C, N, T, size) \
    TRANSFER(NAME, C, N, T, size, i, , 1, 4, 5, 3, 4) \
    TRANSFER(NAME, C, N, T, size, ib, , 2, 4, 5, 3, 2, 4)

/* A third is exact in no floating-point type, so a narrower one would lose some of it. */
#define THIRDS(T, pe) ((T)((T)(100 + 3 * (pe)) / 3))
#define SINGLE(C, N, T) \
    begin_round(); \
    { \
        volatile T mine = THIRDS(T, me), theirs = THIRDS(T, prev); \
        ON_##C(TYPED(C, N, p, ), (T *)box + 1, mine); \
        QUIET_##C(); \
        shmem_barrier_all(); \
        CHECK(((T *)box)[0] == 0 && ((T *)box)[1] == theirs && ((T *)box)[2] == 0); \
        CHECK(ON_##C(TYPED(C, N, g, ), (const T *)box + 1) == mine); \
    }

#define TYPED_FORM(C, N, T) CONTIGUOUS(TYPED, C, N, T, sizeof(T)) STRIDED(TYPED, C, N, T, sizeof(T)) SINGLE(C, N, T)
#define X(N, T) static void access_##N(void) { TYPED_FORM(, N, T) TYPED_FORM(ctx_, N, T) }
RMA(X)
#undef X

#define SIZED_FORM(C, N, size) CONTIGUOUS(SIZED, C, N, void, size) STRIDED(SIZED, C, N, void, size)
#define X(N, size) static void access_##N(void) { SIZED_FORM(, N, size) SIZED_FORM(ctx_, N, size) }
SIZES(X)
#undef X

static void access_mem(void) { CONTIGUOUS(SIZED, , mem, void, 1) CONTIGUOUS(SIZED, ctx_, mem, void, 1) }

#ifdef GENERIC
#define SIGNAL(C, op) shmem_signal_##op
#else
#define SIGNAL(C, op) shmem_##C##signal_##op
#endif

/* The fence orders the put before the signals, and the quiet completes a get from the PE that it lists. */
#define ORDERING(C, fence, pe_quiet, value, target) \
    begin_round(); \
    ON_##C(SIZED(C, mem, put, ), box, shown.bytes, 7); \
    ON_##C(SIGNAL(C, set), &signal_word, value); \
    fence; \
    ON_##C(SIGNAL(C, add), &signal_word, 1); \
    CHECK(signalled(1, value + 1) && shmem_signal_fetch(&signal_word) == value + 1); \
    ON_##C(SIZED(C, mem, get, _nbi), got.bytes, shown.bytes, 7); \
    listed = target; \
    pe_quiet; \
    CHECK(got.bytes[6] == pattern(next, 6));

static void ordering(void) {
    int listed;
    ORDERING(, shmem_fence(), shmem_pe_quiet(&listed, 1), 10, next)
    ORDERING(ctx_, shmem_ctx_fence(ctx), shmem_ctx_pe_quiet(ctx, &listed, 1), 20, n - 1 - next)
}

static void check_access(void) {
#define X(N, T) access_##N();
    RMA(X) SIZES(X) X(mem, 1)
#undef X
    ordering();
}
