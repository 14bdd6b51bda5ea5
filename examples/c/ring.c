/* Passes a token round the PEs. The token counts its hops.
 *
 * oshcc ring.c -o ring && oshrun -np 4 ./ring */
#include <shmem.h>
#include <stdio.h>

enum { LAPS = 10 };

/* A global is symmetric: every PE has one, and can reach the others'. */
static long token;

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), n_pes = shmem_n_pes();

    for (long lap = 0; lap < LAPS; lap++) {
        long hops = lap * n_pes + me;
        shmem_wait_until(&token, SHMEM_CMP_EQ, hops);
        shmem_atomic_set(&token, hops + 1, (me + 1) % n_pes);
    }

    shmem_barrier_all();
    if (me == 0) printf("The token went round %d PEs %d times in %ld hops\n", n_pes, LAPS, token);
    shmem_finalize();
    return 0;
}
