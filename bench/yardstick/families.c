/* The cases of oshbench that have a plain loop, through the C API. The script `wide` runs it.
 *
 *   oshcc -O2 -pthread -DBATCH_NS=1e6 families.c -o families && oshrun -np 2 ./families =NAME[/BYTES]...
 *
 * A case's `count` is its size in bytes.
 */
#include "method.h"
#include <complex.h>
#include <pthread.h>

#define CASE(name) static void name(long n, size_t bytes)
#define CHECK(holds) expect(holds, __func__)
#define WORLD SHMEM_TEAM_WORLD
#define WORDS (bytes / 8)

enum { SLOTS = 1024, WINDOW = 64 };
static uint64_t *word, *flag;
static long *lock;
static int64_t *dests[2]; /* Collectives alternate between these: a peer may still be inside the last. */

/* ---- Transfers. ---- */

CASE(call) {
    int64_t sum = 0;
    TIMED(n, sum += shmem_n_pes(), );
    CHECK(sum == (int64_t)npes * n);
}

CASE(p) {
    TIMED(n, shmem_p(word, nonce + i, peer); shmem_quiet(), );
    CHECK(shmem_g(word, peer) == nonce + n - 1);
}

CASE(g) {
    uint64_t sum = 0;
    shmem_p(word, nonce, peer), shmem_quiet();
    TIMED(n, sum += shmem_g(word, peer), );
    CHECK(sum == nonce * n);
}

CASE(p_rate) {
    TIMED(n, shmem_p(dst + i % SLOTS, nonce + i % SLOTS, peer), shmem_quiet());
    shmem_get(dst, dst, SLOTS, peer);
    CHECK(filled(dst, n < SLOTS ? n : SLOTS, 1, nonce));
}

#define PUT(name, call)                    \
    CASE(name) {                           \
        fill(src, WORDS, nonce);           \
        TIMED(n, call, shmem_quiet());     \
        shmem_get(dst, dst, WORDS, peer);  \
        CHECK(filled(dst, WORDS, 1, nonce)); \
    }
PUT(put, shmem_put(dst, src, WORDS, peer); shmem_quiet())
PUT(put_stream, shmem_put_nbi(dst, src, WORDS, peer))

#define GET(name, routine)                                       \
    CASE(name) {                                                 \
        fill(src, WORDS, nonce);                                 \
        shmem_put(src, src, WORDS, peer), shmem_quiet();         \
        TIMED(n, routine(dst, src, WORDS, peer), shmem_quiet()); \
        CHECK(filled(dst, WORDS, 1, nonce));                     \
    }
GET(get, shmem_get)
GET(get_stream, shmem_get_nbi)

/* src is dense, and dst on the peer has a gap after each block. */
#define STRIDED(name, type, block, is_put, call)                                            \
    CASE(name) {                                                                            \
        type *dense = (type *)src, *sparse = (type *)dst;                                   \
        size_t len = bytes / sizeof(type);                                                  \
        for (size_t k = 0; k < len; k++) *(is_put ? dense + k : sparse + k + k / block * block) = nonce + k; \
        if (!is_put) shmem_put(sparse, sparse, 2 * len, peer), shmem_quiet();               \
        TIMED(n, call; if (is_put) shmem_quiet(), );                                        \
        shmem_get(sparse, sparse, 2 * len, peer);                                           \
        for (size_t k = 0; k < len; k++) CHECK(dense[k] == sparse[k + k / block * block]);  \
    }
STRIDED(iput, int64_t, 1, 1, shmem_iput(sparse, dense, 2, 1, len, peer))
STRIDED(iget, int64_t, 1, 0, shmem_iget(dense, sparse, 1, 2, len, peer))
STRIDED(iput8, uint8_t, 1, 1, shmem_iput(sparse, dense, 2, 1, len, peer))
STRIDED(ibput, int64_t, 3, 1, shmem_ibput(sparse, dense, 6, 3, 3, len / 3, peer))
STRIDED(ibget, int64_t, 3, 0, shmem_ibget(dense, sparse, 3, 6, 3, len / 3, peer))

/* ---- Atomics, locks, contexts and threads. ---- */

/* Each call takes the peer's word from `value` to one more. */
#define COUNT_UP(name, type, call)                                   \
    CASE(name) {                                                     \
        type *at = (type *)word, value = nonce;                      \
        shmem_atomic_swap(at, value, peer);                          \
        TIMED(n, call; value++, shmem_quiet());                      \
        CHECK(shmem_atomic_fetch(at, peer) == (type)(nonce + n));    \
    }
COUNT_UP(add_rate, uint64_t, shmem_atomic_add(at, 1, peer))
COUNT_UP(fetch_add, uint64_t, shmem_atomic_fetch_add(at, 1, peer))
COUNT_UP(fetch_add32, uint32_t, shmem_atomic_fetch_add(at, 1, peer))
COUNT_UP(swap, uint64_t, shmem_atomic_swap(at, value + 1, peer))
COUNT_UP(compare_swap, uint64_t, shmem_atomic_compare_swap(at, value, value + 1, peer))
COUNT_UP(fetch_xor, uint64_t, shmem_atomic_fetch_xor(at, value ^ (value + 1), peer))
COUNT_UP(context, uint64_t, shmem_ctx_t ctx; CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
         shmem_p(ctx, at, value + 1, peer); shmem_ctx_destroy(ctx))

CASE(fetch_add_nbi) {
    int64_t found[WINDOW];
    fill(src, WINDOW, nonce);
    shmem_put(dst, src, WINDOW, peer), shmem_quiet();
    TIMED(n, for (int k = 0; k < WINDOW; k++) shmem_atomic_fetch_add_nbi(found + k, dst + k, 1, peer); shmem_quiet(), );
    CHECK(filled(found, WINDOW, 1, nonce + n - 1));
}

CASE(lock_alone) {
    shmem_set_lock(lock);
    TIMED(n, shmem_clear_lock(lock); shmem_set_lock(lock), );
    shmem_clear_lock(lock);
    CHECK(shmem_test_lock(lock) == 0);
    shmem_clear_lock(lock);
}

static struct worker { shmem_ctx_t ctx; long calls; } workers[2];

static void *increment(void *argument) {
    struct worker *worker = argument;
    uint64_t *at = word + 32 * (worker - workers);
    shmem_ctx_t ctx = worker->ctx;
    if (worker->ctx == SHMEM_CTX_INVALID) CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
    for (long i = worker->calls; i > 0; i--) shmem_atomic_inc(ctx, at, peer);
    shmem_ctx_quiet(ctx);
    if (worker->ctx == SHMEM_CTX_INVALID) shmem_ctx_destroy(ctx);
    return NULL;
}

/* With SHMEM_CTX_INVALID, each thread makes a private context. */
static void two_threads(long n, shmem_ctx_t ctx) {
    pthread_t second;
    for (int k = 0; k < 2; k++) workers[k] = (struct worker){ctx, n}, shmem_atomic_swap(word + 32 * k, 0, peer);
    TIMED(1, CHECK(!pthread_create(&second, NULL, increment, workers + 1)); increment(workers), pthread_join(second, NULL));
    CHECK(shmem_atomic_fetch(word, peer) == n && shmem_atomic_fetch(word + 32, peer) == n);
}

CASE(threads_default) { two_threads(n, SHMEM_CTX_DEFAULT); }
CASE(threads_private) { two_threads(n, SHMEM_CTX_INVALID); }
CASE(threads_shared) {
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_create(0, &ctx));
    two_threads(n, ctx);
    shmem_ctx_destroy(ctx);
}

/* ---- Signals, and waits on arrays. ---- */

#define ROUND_TRIP(name, send)                                                               \
    CASE(name) {                                                                             \
        uint64_t count = *flag;                                                              \
        int pe = peer - me;                                                                  \
        fill(src, WORDS, nonce + me);                                                        \
        shmem_barrier_all();                                                                 \
        if (me != 0 && me != peer) return;                                                   \
        TIMED(n, count++; if (me == 0) send; shmem_signal_wait_until(flag, SHMEM_CMP_GE, count); \
              consume(dst, WORDS); if (me == peer) send, );                                  \
        CHECK(*flag == count && filled(dst, WORDS, 1, nonce + pe));                          \
    }
ROUND_TRIP(ping_pong, shmem_p(flag, count, pe))
ROUND_TRIP(signal_add, shmem_signal_add(flag, 1, pe))
ROUND_TRIP(put_signal, shmem_put_signal(dst, src, WORDS, flag, count, SHMEM_SIGNAL_SET, pe))

#define SEARCH(name, matches, call, answer)                  \
    CASE(name) {                                             \
        size_t found = -1, len = WORDS;                      \
        for (size_t k = 0; k < len; k++) src[k] = matches;   \
        TIMED(n, found = call, );                            \
        CHECK(found == answer);                              \
    }
SEARCH(test_all, 1, shmem_test_all(src, len, NULL, SHMEM_CMP_GT, 0), 1)
SEARCH(test_any, k == len / 2, shmem_test_any(src, len, NULL, SHMEM_CMP_GT, 0), len / 2)
SEARCH(test_some, k % 64 == 0, shmem_test_some(src, len, (size_t *)dst, NULL, SHMEM_CMP_GT, 0), (len + 63) / 64)
SEARCH(wait_all, 1, (shmem_wait_until_all(src, len, NULL, SHMEM_CMP_GT, 0), i), n - 1)
SEARCH(wait_any, k == len / 2, shmem_wait_until_any(src, len, NULL, SHMEM_CMP_GT, 0), len / 2)
SEARCH(wait_some, k % 64 == 0, shmem_wait_until_some(src, len, (size_t *)dst, NULL, SHMEM_CMP_GT, 0), (len + 63) / 64)

/* ---- Collectives. ---- */

/* Times a call from src to `to`, between writing the one and reading the other. The sizes are in words. */
#define COLLECTIVE(type, source_size, dest_size, call) \
    type *from = (type *)src, *to = NULL;              \
    shmem_barrier_all();                               \
    TIMED(n, to = (type *)dests[i & 1]; rewrite(source_size); call; consume(dests[i & 1], dest_size), )

CASE(broadcast) {
    fill(src, WORDS, nonce + me);
    COLLECTIVE(int64_t, me == 0 ? WORDS : 0, me == 0 ? 0 : WORDS, shmem_broadcast(WORLD, to, from, WORDS, 0); shmem_barrier_all());
    CHECK(filled(to, WORDS, 1, nonce));
}

CASE(collect) {
    size_t total = npes * WORDS + npes * (npes - 1) / 2;
    fill(src, WORDS + me, nonce + me * WORDS + me * (me - 1) / 2);
    COLLECTIVE(int64_t, WORDS + me, total, shmem_collect(WORLD, to, from, WORDS + me));
    CHECK(filled(to, total, 1, nonce));
}

CASE(fcollect) {
    fill(src, WORDS, nonce + me * WORDS);
    COLLECTIVE(int64_t, WORDS, npes * WORDS, shmem_fcollect(WORLD, to, from, WORDS));
    CHECK(filled(to, npes * WORDS, 1, nonce));
}

#define EXCHANGE(name, stride, call)                                                        \
    CASE(name) {                                                                            \
        for (int pe = 0; pe < npes; pe++) fill(src + pe * WORDS, WORDS, nonce + pe + me * WORDS); \
        COLLECTIVE(int64_t, npes * WORDS, stride * npes * WORDS, call);                     \
        CHECK(filled(to, npes * WORDS, stride, nonce + me));                                \
    }
EXCHANGE(alltoall, 1, shmem_alltoall(WORLD, to, from, WORDS))
EXCHANGE(alltoalls, 2, shmem_alltoalls(WORLD, to, from, 2, 1, WORDS))

/* Each element has one large term and the rest are ones, so floats stay exact in any order. */
#define TERM(pe, k) ((k) % npes == (pe) ? (nonce + (k)) % 127 + 1 : 1)
#define FOLD(name, type, routine, terms, rule)                                \
    CASE(name) {                                                              \
        size_t len = bytes / sizeof(type);                                    \
        for (size_t k = 0; k < len; k++) ((type *)src)[k] = TERM(me, k);      \
        COLLECTIVE(type, WORDS, WORDS, routine(WORLD, to, from, len));        \
        for (size_t k = 0; k < len; k++) {                                    \
            type a = terms ? TERM(0, k) : 0, b;                               \
            for (int pe = 1; pe < terms; pe++) b = TERM(pe, k), a = rule;     \
            CHECK(to[k] == a);                                                \
        }                                                                     \
    }
FOLD(sum, double, shmem_sum_reduce, npes, a + b)
FOLD(inscan, double, shmem_sum_inscan, (me + 1), a + b)
FOLD(exscan, double, shmem_sum_exscan, me, a + b)

#define UNSIGNED(X, ...) X(u8, uint8_t, __VA_ARGS__) X(u16, uint16_t, __VA_ARGS__) X(u32, uint32_t, __VA_ARGS__) X(u64, uint64_t, __VA_ARGS__)
#define SIGNED(X, ...) X(i8, int8_t, __VA_ARGS__) X(i16, int16_t, __VA_ARGS__) X(i32, int32_t, __VA_ARGS__) X(i64, int64_t, __VA_ARGS__)
#define REAL(X, ...) X(f32, float, __VA_ARGS__) X(f64, double, __VA_ARGS__) X(long_double, long double, __VA_ARGS__)
#define COMPLEX(X, ...) X(c32, float complex, __VA_ARGS__) X(c64, double complex, __VA_ARGS__)
#define ORDERED(...) UNSIGNED(__VA_ARGS__) SIGNED(__VA_ARGS__) REAL(__VA_ARGS__)
#define NUMBERS(...) SIGNED(__VA_ARGS__) REAL(__VA_ARGS__) COMPLEX(__VA_ARGS__)
#define REDUCTIONS(X)                                                          \
    UNSIGNED(X, and, a & b) UNSIGNED(X, or, a | b) UNSIGNED(X, xor, a ^ b)     \
    ORDERED(X, min, a < b ? a : b) ORDERED(X, max, a > b ? a : b)              \
    NUMBERS(X, sum, a + b) NUMBERS(X, prod, a * b)
#define REDUCTION(suffix, type, op, rule) FOLD(op##_##suffix, type, shmem_##op##_reduce, npes, (rule))
REDUCTIONS(REDUCTION)

CASE(alloc) { TIMED(n, void *block = shmem_calloc(bytes, 1); CHECK(block != NULL); shmem_free(block), ); }

CASE(split_strided) {
    shmem_team_t team;
    TIMED(n, CHECK(!shmem_team_split_strided(WORLD, peer, -1, npes, NULL, 0, &team));
          CHECK(shmem_team_my_pe(team) == peer - me); shmem_team_destroy(team), );
}

CASE(split_2d) {
    shmem_team_t row, column;
    TIMED(n, CHECK(!shmem_team_split_2d(WORLD, 2, NULL, 0, &row, NULL, 0, &column));
          CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
          shmem_team_destroy(row); shmem_team_destroy(column), );
}

#define ALONE(name) {#name, name, 0, 0},
#define EVERYONE(name) {#name, name, 0, 1},
#define REDUCTION_ROW(suffix, type, op, rule) EVERYONE(op##_##suffix)
static const struct bench BENCHES[] = {
    ALONE(call) ALONE(p) ALONE(g) ALONE(p_rate) ALONE(put) ALONE(get) ALONE(put_stream) ALONE(get_stream)
    ALONE(iput) ALONE(iget) ALONE(iput8) ALONE(ibput) ALONE(ibget)
    ALONE(add_rate) ALONE(fetch_add) ALONE(fetch_add32) ALONE(swap) ALONE(compare_swap) ALONE(fetch_xor)
    ALONE(fetch_add_nbi) ALONE(lock_alone) {"gups", random_update, 0, 1},
    ALONE(context) ALONE(threads_default) ALONE(threads_shared) ALONE(threads_private)
    EVERYONE(ping_pong) EVERYONE(signal_add) EVERYONE(put_signal)
    ALONE(test_all) ALONE(test_any) ALONE(test_some) ALONE(wait_all) ALONE(wait_any) ALONE(wait_some)
    EVERYONE(broadcast) EVERYONE(collect) EVERYONE(fcollect) EVERYONE(alltoall)
    EVERYONE(alltoalls) EVERYONE(sum) EVERYONE(inscan) EVERYONE(exscan) REDUCTIONS(REDUCTION_ROW)
    EVERYONE(alloc) EVERYONE(split_strided) EVERYONE(split_2d)
};

static struct bench named(const char *argument) {
    const char *label = argument + (argument[0] == '=');
    size_t len = strcspn(label, "/");
    for (size_t i = 0; i < sizeof BENCHES / sizeof *BENCHES; i++)
        if (strlen(BENCHES[i].name) == len && !strncmp(BENCHES[i].name, label, len))
            return (struct bench){label, BENCHES[i].run, label[len] ? atol(label + len + 1) : 0, BENCHES[i].everyone};
    if (shmem_my_pe() == 0) fprintf(stderr, "no case is called %s\n", label), shmem_global_exit(2);
    for (;;) shmem_barrier_all();
}

int main(int argc, char **argv) {
    int provided;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    size_t room = TABLE * 8;
    for (int i = 1; i < argc; i++) {
        size_t needs = 2 * shmem_n_pes() * (named(argv[i]).count + 8 * shmem_n_pes());
        room = needs > room ? needs : room;
    }
    start(room);
    word = shmem_calloc(64, 8), flag = shmem_calloc(64, 8), lock = shmem_calloc(64, 8);
    dests[0] = dst, dests[1] = shmem_align(4096, room);
    expect(word && flag && lock && dests[1], "allocation");
    /* The first visit to each page of a PE on this node is a page fault, which gups would time. */
    for (int pe = 0; pe < npes; pe++)
        for (size_t k = 0; k < TABLE && shmem_ptr(dst, pe); k += 512) shmem_atomic_add(dst + k, 0, pe);
    for (int i = 1; i < argc; i++) {
        struct bench bench = named(argv[i]);
        report(&bench);
    }
    shmem_finalize();
    return 0;
}
