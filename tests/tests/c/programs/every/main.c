/* Calls every routine and checks its result. The preprocessor generates the calls.
 *
 * It is valid C99, C11 and C++11. With -DGENERIC it uses the type-generic names where there are any.
 * With -DFINALIZE it ends normally, so that leak checkers run. */
#include "../check.h"
#include <mpp/pshmem.h>
#include <mpp/shmem.h>
#include <mpp/shmemx.h>
#include <unistd.h>

static int me, n, next, prev;
/* A context of the world in reverse order, so a routine that ignores its context hits the wrong PE. */
static shmem_ctx_t ctx;

/* Spellings of a routine's name. C is ctx_ or nothing. */
#ifdef GENERIC
#define TYPED(C, N, op, suffix) shmem_##op##suffix
#else
#define TYPED(C, N, op, suffix) shmem_##C##N##_##op##suffix
#endif
#define SIZED(C, N, op, suffix) shmem_##C##op##N##suffix

/* A call of a one-sided routine on the next PE, without and with a context. */
#define ON_(routine, ...) routine(__VA_ARGS__, next)
#define ON_ctx_(routine, ...) routine(ctx, __VA_ARGS__, n - 1 - next)
#define QUIET_() shmem_quiet()
#define QUIET_ctx_() shmem_ctx_quiet(ctx)

/* Sets of types. The array waits and the deprecated atomics have more than the standard asks for. */
#define REAL(X) X(float, float) X(double, double)
#define OLD(X) X(int, int) X(long, long) X(longlong, long long)
#define BIT(X) \
    X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) X(int32, int32_t) \
    X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)
#define AMO(X) OLD(X) BIT(X) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define WAIT(X) AMO(X) X(short, short) X(ushort, unsigned short)
#define SMALL(X) \
    X(uchar, unsigned char) X(ushort, unsigned short) X(int8, int8_t) X(int16, int16_t) X(uint8, uint8_t) \
    X(uint16, uint16_t)
#define RBIT(X) BIT(X) SMALL(X) X(size, size_t)
#define RMA(X) AMO(X) SMALL(X) REAL(X) X(longdouble, long double) X(char, char) X(schar, signed char) X(short, short)
#define ABIT(X) OLD(X) X(short, short)
#define AORD(X) ABIT(X) REAL(X) X(longdouble, long double)
#define COMPLEX(X) X(complexf, complexf) X(complexd, complexd)
#define SIZES(X) X(8, 1) X(16, 2) X(32, 4) X(64, 8) X(128, 16)
__extension__ typedef float _Complex complexf;
__extension__ typedef double _Complex complexd;

/* Two symmetric buffers, one in the heap and one global, and a local one. */
enum { ROOM = 4096 };
static unsigned char *box;
static union {
    long double alignment;
    unsigned char bytes[ROOM];
} shown, got;
static unsigned char expected[ROOM];
static int round_number;

/* What `pe` shows in this round. */
static unsigned char pattern(int pe, size_t at) { return (unsigned char)(1 + (pe * 89 + round_number * 13 + at) % 251); }

static void begin_round(void) {
    shmem_barrier_all();
    round_number++;
    memset(box, 0, ROOM);
    memset(got.bytes, 0, ROOM);
    memset(expected, 0, ROOM);
    for (size_t at = 0; at < ROOM; at++) shown.bytes[at] = pattern(me, at);
    shmem_barrier_all();
}

/* Expects `len` bytes of what `pe` shows at `from`, at offset `to`. */
static void expect(size_t to, int pe, size_t from, size_t len) {
    for (size_t at = 0; at < len; at++) expected[to + at] = pattern(pe, from + at);
}

#include "access.h"
#include "aggregation.h"
#include "atomics.h"
#include "collectives.h"
#include "objects.h"
#include "waits.h"

int main(void) {
    shmem_team_t reversed;
    check_setup();
    next = (me + 1) % n;
    prev = (me + n - 1) % n;
    box = (unsigned char *)shmem_malloc(ROOM);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, n - 1, -1, n, NULL, 0, &reversed) == 0);
    CHECK(shmem_team_create_ctx(reversed, 0, &ctx) == 0);
    check_objects();
    check_access();
    check_atomics();
    check_waits();
    check_collectives();
    check_aggregation();
    shmem_barrier_all();
    if (me == 0) printf("checked every routine on %d PEs\n", n);
#ifdef FINALIZE
    shmem_finalize();
#else
    if (me == 0) shmem_global_exit(0);
    for (;;) pause();
#endif
}
