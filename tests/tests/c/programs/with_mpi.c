/* MPI and OpenSHMEM in one program. Each letter of the argument is a step: M and S start a library,
 * m and s end it. After each step, every library that is running has to work. */
#include <assert.h>
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

static int inbox = -1;

static int use_shmem(void) {
    int me = shmem_my_pe(), n = shmem_n_pes();
    shmem_int_p(&inbox, me, (me + 1) % n);
    shmem_barrier_all();
    assert(inbox == (me + n - 1) % n);
    inbox = -1;
    shmem_barrier_all();
    return n;
}

static int use_mpi(void) {
    int one = 1, n;
    MPI_Allreduce(&one, &n, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return n;
}

/* MPI moves what a put wrote. */
static void use_both(void) {
    int rank, *block = shmem_calloc(1, sizeof *block);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    assert(rank == shmem_my_pe());
    shmem_int_atomic_add(block, rank + 1, 0);
    shmem_barrier_all();
    MPI_Bcast(block, 1, MPI_INT, 0, MPI_COMM_WORLD);
    assert(*block == shmem_n_pes() * (shmem_n_pes() + 1) / 2);
    shmem_free(block);
}

int main(int argc, char **argv) {
    int mpi = 0, shmem = 0, counted = 0;
    for (const char *step = argv[1]; *step; step++) {
        switch (*step) {
        case 'M': MPI_Init(&argc, &argv), mpi = 1; break;
        case 'm': MPI_Finalize(), mpi = 0; break;
        case 'S': shmem_init(), shmem = 1; break;
        case 's': shmem_finalize(), shmem = 0; break;
        }
        if (mpi) counted += use_mpi();
        if (shmem) counted += use_shmem();
        if (mpi && shmem) use_both();
    }
    printf("counted %d\n", counted);
    return 0;
}
