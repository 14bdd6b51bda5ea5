/* The routines whose signatures stable Rust cannot express: a long double by value, or variable arguments. */
#include <pshmem.h>

#define NAME (__func__ + 1)
#define WEAK_ALIAS(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

/* In rma.rs */
void oxshmem_store_long_double(const char *name, shmem_ctx_t, long double *dest, const long double *value, int pe);
void oxshmem_load_long_double(const char *name, shmem_ctx_t, long double *value, const long double *source, int pe);

/* The padding of an x87 number is zeroed, so that no uninitialized byte reaches a socket. */
static void store(const char *name, shmem_ctx_t ctx, long double *dest, long double value, int pe) {
    volatile union {
        long long bytes[2];
        long double number;
    } padded = {{0, 0}};
    padded.number = value;
    oxshmem_store_long_double(name, ctx, dest, (const long double *)&padded.number, pe);
}

static long double load(const char *name, shmem_ctx_t ctx, const long double *source, int pe) {
    long double value;
    oxshmem_load_long_double(name, ctx, &value, source, pe);
    return value;
}

void pshmem_longdouble_p(long double *dest, long double value, int pe) {
    store(NAME, SHMEM_CTX_DEFAULT, dest, value, pe);
}

void pshmem_ctx_longdouble_p(shmem_ctx_t ctx, long double *dest, long double value, int pe) {
    store(NAME, ctx, dest, value, pe);
}

long double pshmem_longdouble_g(const long double *source, int pe) {
    return load(NAME, SHMEM_CTX_DEFAULT, source, pe);
}

long double pshmem_ctx_longdouble_g(shmem_ctx_t ctx, const long double *source, int pe) {
    return load(NAME, ctx, source, pe);
}

void pshmem_pcontrol(int level, ...) { (void)level; }

WEAK_ALIAS(shmem_longdouble_p);
WEAK_ALIAS(shmem_ctx_longdouble_p);
WEAK_ALIAS(shmem_longdouble_g);
WEAK_ALIAS(shmem_ctx_longdouble_g);
WEAK_ALIAS(shmem_pcontrol);
