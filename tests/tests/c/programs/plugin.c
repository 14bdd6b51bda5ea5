/* With -DPLUGIN, a library that uses OpenSHMEM. Without, a program that loads it as Python would. */
#ifdef PLUGIN
#include <shmem.h>

int sum_of_ranks(void) {
    shmem_init();
    int *sum = shmem_malloc(sizeof *sum), mine = shmem_my_pe() + 1;
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, sum, &mine, 1);
    return *sum;
}
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int (*sum_of_ranks)(void);
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) return fputs(dlerror(), stderr), 1;
    *(void **)&sum_of_ranks = dlsym(plugin, "sum_of_ranks");
    printf("%d\n", sum_of_ranks());
    return dlclose(plugin);
}
#endif
