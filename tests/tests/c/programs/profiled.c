/* A profiling tool and its program. */
#include "check.h"
#include <pshmem.h>

static size_t calls, elements;

void shmem_long_put(long *dest, const long *source, size_t nelems, int pe) {
    calls++;
    elements += nelems;
    pshmem_long_put(dest, source, nelems, pe);
}

void shmem_longdouble_p(long double *dest, long double value, int pe) { pshmem_longdouble_p(dest, -value, pe); }

int main(void) {
    static long dest[3];
    static long double negated;
    const long source[] = {1, 2, 3};
    shmem_init();
    int other = 1 - shmem_my_pe();
    for (size_t count = 1; count <= 3; count++) shmem_put(dest, source, count, other);
    shmem_int64_put((int64_t *)&negated, NULL, 0, other);
    shmem_p(&negated, 2, other);
    shmem_barrier_all();
    CHECK(dest[2] == 3 && negated == -2);
    if (other == 1) printf("%zu calls, %zu elements\n", calls, elements);
    shmem_finalize();
}
