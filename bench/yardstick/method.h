/* How the C programs here time a case and check it. Define BATCH_NS, the least time for a batch, first. */
#pragma once
#include <shmem.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { TABLE = 1 << 21, LINE = 8, BATCHES = 5 };

static int me, npes, peer;
static int64_t *src, *dst;

/* Differs in every batch, so that nothing left by an earlier one passes a check. */
static int64_t nonce;
static double started, elapsed;

static void expect(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "PE %d: wrong result in %s\n", me, what);
    shmem_global_exit(1);
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

/* Times n runs of a statement that may use i; `after` is timed too. */
#define TIMED(n, statement, after)                  \
    do {                                            \
        started = now();                            \
        for (long i = 0; i < n; i++) { statement; } \
        after;                                      \
        elapsed = now() - started;                  \
    } while (0)

static void fill(int64_t *words, size_t count, int64_t first) {
    for (size_t k = 0; k < count; k++) words[k] = first + k;
}

static int filled(const int64_t *words, size_t count, size_t stride, int64_t first) {
    for (size_t k = 0; k < count; k++)
        if (words[k * stride] != first + (int64_t)k) return 0;
    return 1;
}

/* Programs compute between collectives: they write the source before a call and read the result after it. */
static void rewrite(size_t count) {
    for (size_t k = 0; k < count; k += LINE) ((volatile int64_t *)src)[k] = src[k];
}

static void consume(const volatile int64_t *result, size_t count) {
    for (size_t k = 0; k < count; k += LINE) (void)result[k];
}

/* Both programs have this case. */
static void random_update(long n, size_t count) {
    uint64_t x = 0x9e3779b97f4a7c15u * (nonce + me);
    int64_t total = 0;
    memset(dst, 0, TABLE * 8);
    shmem_barrier_all();
    TIMED(n, x ^= x << 13; x ^= x >> 7; x ^= x << 17;
          shmem_longlong_atomic_add((long long *)dst + (x & (TABLE - 1)), 1, ((x >> 32) * npes) >> 32), shmem_barrier_all());
    *src = 0;
    for (size_t k = 0; k < TABLE; k++) *src += dst[k];
    shmem_barrier_all();
    for (int pe = 0; pe < npes; pe++) total += shmem_longlong_g((long long *)src, pe);
    expect(total == (int64_t)n * npes, "random update");
}

struct bench {
    const char *name;
    void (*run)(long n, size_t count);
    size_t count;
    int everyone;
};

/* Runs one batch and gives every PE the time that PE 0 saw. */
static double time_batch(const struct bench *bench, long n) {
    nonce += 1009;
    shmem_barrier_all();
    if (bench->everyone || me == 0) bench->run(n, bench->count);
    shmem_barrier_all();
    return shmem_double_g(&elapsed, 0);
}

/* A virtual machine's cores move. Passing a cache line between two of them can take 50 ns one
 * second and 250 ns the next, so only batches that saw the same cost compare. With YARDSTICK_HOP
 * naming a zeroed file, two PEs measure that cost through it, with no help from the library. */
static _Atomic long *baton;

static double hop_ns(void) {
    enum { HOPS = 2000 };
    static long passes;
    if (!baton) return 1;
    shmem_barrier_all();
    double start = now();
    for (long end = passes + HOPS; passes < end; passes++) {
        if ((passes & 1) == me) atomic_store_explicit(baton, passes + 1, memory_order_release);
        else while (atomic_load_explicit(baton, memory_order_acquire) <= passes) {}
    }
    return (now() - start) / HOPS;
}

struct batch { double ns, hop; };

static int ascending(const void *a, const void *b) {
    double x = ((const struct batch *)a)->ns, y = ((const struct batch *)b)->ns;
    return (x > y) - (x < y);
}

/* The hop is 0 when it changed during the batch. */
static struct batch median_batch(const struct bench *bench) {
    struct batch batches[BATCHES];
    long n = 1;
    time_batch(bench, n);
    while (time_batch(bench, n) < BATCH_NS) n *= 2;
    for (int i = 0; i < BATCHES; i++) {
        double before = hop_ns(), ns = time_batch(bench, n) / n, after = hop_ns();
        batches[i] = (struct batch){ns, before < 1.5 * after && after < 1.5 * before ? after : 0};
    }
    qsort(batches, BATCHES, sizeof *batches, ascending);
    return batches[BATCHES / 2];
}

static void report(const struct bench *bench) {
    struct batch median = median_batch(bench);
    if (me == 0) printf("%s %.2f %.0f\n", bench->name, median.ns, median.hop), fflush(stdout);
}

/* Makes src and dst, of that many bytes each. */
static void start(size_t bytes) {
    me = shmem_my_pe(), npes = shmem_n_pes(), peer = npes - 1;
    expect(npes >= 2 && npes <= 64, "the PE count (2 to 64)");
    src = shmem_align(4096, bytes), dst = shmem_align(4096, bytes);
    expect(src && dst, "allocation");
    memset(src, 1, bytes), memset(dst, 0, bytes);
    if (getenv("YARDSTICK_HOP")) {
        baton = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("YARDSTICK_HOP"), O_RDWR), 0);
        expect(baton != MAP_FAILED && npes == 2, "YARDSTICK_HOP");
    }
}
