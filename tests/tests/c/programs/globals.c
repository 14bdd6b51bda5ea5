/* Initialized globals and 200 MiB of zeroed ones. */
#include "check.h"
#include <sys/mman.h>
#include <unistd.h>

long initialized[] = {1, 2, 3};
static char large[200 << 20];

static size_t resident_bytes(void) {
    unsigned char is_resident[sizeof large / 4096];
    size_t page = (size_t)getpagesize(), pages = sizeof large / page - 1, bytes = 0;
    CHECK(mincore(large + page - (uintptr_t)large % page, pages * page, is_resident) == 0);
    while (pages > 0) bytes += (is_resident[--pages] & 1) * page;
    return bytes;
}

int main(void) {
    static long counter;
    large[1 << 20] = 5;
    shmem_init();
    int me = shmem_my_pe(), other = 1 - me;
    CHECK(shmem_long_g(&initialized[2], other) == 3 && shmem_char_g(&large[1 << 20], other) == 5);
    shmem_char_p(&large[sizeof large - 1], (char)(me + 1), other);
    shmem_long_atomic_add(&counter, me + 1, 0);
    shmem_barrier_all();
    CHECK(large[sizeof large - 1] == other + 1 && counter == (me == 0 ? 3 : 0));

    /* Untouched pages cost nothing, unless a NIC has pinned them. */
    const char *network = getenv("SHMEM_NETWORK");
    CHECK(resident_bytes() < 16 << 20 || (network && strcmp(network, "verbs") == 0));
    shmem_finalize();
}
