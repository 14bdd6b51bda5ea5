/* Moves its own globals and checks one thing about them, named by its argument. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

bool globals_find(char **base, size_t *len);
int globals_move(int file, uint64_t offset);
int heap_protect(char *base, size_t len, size_t *live, int file, uint64_t offset);

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(99)))
#define MIB ((size_t)1 << 20)
#ifdef __arm__
#define OFFSET ((off_t)3 << 30) /* qemu-arm 7.2 cuts the offsets of mappings to 32 bits */
#else
#define OFFSET ((off_t)5 << 30)
#endif
#ifndef BIG
#define BIG (8 * MIB)
#endif

volatile int data = 7, bss;
volatile char big[BIG];
volatile int table[40000] = {[39999] = 11}; /* .ldata in the medium code model */
const int constants[40000] = {[20000] = 13}; /* .lrodata, which lies between .bss and .ldata */
volatile int *const relocated = &data;
struct padded { char c; int i; } padded;

/* What a peer has: the file, and another mapping of it. */
struct peer { int file; char *base, *view; size_t len; };
#define SEEN(peer, object) \
    (*(__typeof__(object) *)((peer).view + ((uintptr_t)&(object) - (uintptr_t)(peer).base)))

static int new_file(off_t size) {
    int file = memfd_create("globals", 0);
    CHECK(file >= 0 && ftruncate(file, size) == 0);
    return file;
}

static struct peer move(void) {
    struct peer peer = {.file = new_file(2 * OFFSET)};
    CHECK(globals_find(&peer.base, &peer.len));
    /* Other PEs' data on both sides. */
    CHECK(pwrite(peer.file, "x", 1, OFFSET - 1) == 1 && pwrite(peer.file, "y", 1, OFFSET + peer.len) == 1);
    int lent = dup(peer.file);
    CHECK(globals_move(lent, OFFSET) == 0);
    close(lent);
    peer.view = mmap(NULL, peer.len, PROT_READ | PROT_WRITE, MAP_SHARED, peer.file, OFFSET);
    CHECK(peer.view != MAP_FAILED);
    return peer;
}

static int ending(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

/* Whether the kernel can write there. */
static bool writable(const void *address) {
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], "", 1) == 1);
    return read(ends[0], (void *)address, 1) == 1;
}

static bool within(struct peer peer, const volatile void *address) {
    return (uintptr_t)address - (uintptr_t)peer.base < peer.len;
}

static void shared(void) {
    struct padded partly;
    partly.c = 1, partly.i = 2;
    memcpy(&padded, &partly, sizeof partly); /* with undefined padding */
    bss = 8, big[BIG / 2] = 9, big[BIG - 1] = 10;
    struct peer peer = move();
    CHECK(data == 7 && bss == 8 && big[BIG / 2] == 9 && big[BIG - 1] == 10 && table[39999] == 11);
    CHECK(SEEN(peer, data) == 7 && SEEN(peer, big[BIG - 1]) == 10 && SEEN(peer, padded).i == 2);
    SEEN(peer, data) = 1, SEEN(peer, big[BIG / 4]) = 2, SEEN(peer, table[0]) = 3, bss = 4;
    CHECK(data == 1 && big[BIG / 4] == 2 && table[0] == 3 && SEEN(peer, bss) == 4);
    CHECK(!writable(constants));
    CHECK(!within(peer, constants) || SEEN(peer, constants[20000]) == 13);
    CHECK(globals_move(new_file(peer.len), 0) == -1 && SEEN(peer, bss) == 4);
}

static void relro(void) {
    CHECK(!within(move(), &relocated) && !writable((const void *)&relocated));
}

static void split(void) {
    CHECK(within(move(), constants));
}

static void sparse(void) {
    big[BIG / 2] = 1;
    struct peer peer = move();
    if (fork() == 0) {
        struct rusage usage;
        _exit(getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_maxrss > 100 * 1024 || big[BIG / 2] != 1);
    }
    int status;
    struct stat file;
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(fstat(peer.file, &file) == 0 && file.st_blocks * 512 < (off_t)(10 * MIB));
}

static void unread(void) {
    move();
    /* Reading a page maps it, which costs a fault unless huge pages are in use. */
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_minflt < 2000);
}

static void in_prepare(void) { table[1] = 1; }
static void in_parent(void) { table[2] = 1; }
static void in_child(void) { table[3] = 1; }

static void forks(void) {
    CHECK(pthread_atfork(in_prepare, in_parent, in_child) == 0);
    struct peer peer = move();
    SEEN(peer, big[BIG / 2]) = 5; /* on a page that this mapping has never touched */
    for (int round = 0; round < 10; round++) {
        /* As libibverbs does when it registers memory after ibv_fork_init. */
        if (round == 5) madvise(peer.base, peer.len, MADV_DONTFORK);
        data = round, table[1] = table[2] = 0;
        pid_t child = fork();
        if (child == 0) {
            CHECK(data == round && big[BIG / 2] == 5 && table[1] && !table[2] && table[3]);
            bss = 1, big[0] = 1;
            pid_t grandchild = fork();
            if (grandchild == 0) _exit(bss++ != 1);
            _exit(ending(grandchild) != 0 || bss != 1);
        }
        data = -1;
        CHECK(ending(child) == 0 && bss == 0 && big[0] == 0 && table[3] == 0 && SEEN(peer, data) == -1);
    }
}

static void *fork_often(void *slot) {
    volatile int *mine = slot;
    for (int round = 0; round < 20; round++) {
        *mine = round;
        pid_t child = fork();
        if (child == 0) _exit((bss = 1, *mine != round));
        *mine = -1;
        CHECK(ending(child) == 0 && bss == 0);
    }
    return NULL;
}

static void threads_fork(void) {
    move();
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, fork_often, (void *)&table[i]) == 0);
    for (int i = 0; i < 3; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static volatile int *ticks;
static void tick(int signal) { (void)signal, bss++, ++*ticks; }

static void signals(void) {
    ticks = calloc(1, sizeof *ticks);
    memset((char *)big, 1, BIG);
    signal(SIGALRM, tick);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL) == 0);
    move();
    for (int before = *ticks; *ticks == before;) continue;
    signal(SIGALRM, SIG_IGN);
    CHECK(bss == *ticks);
}

static void heap(void) {
    static size_t live;
    int file = new_file(2 * OFFSET), ready[2];
    char *base = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, OFFSET), byte;
    move();
    CHECK(base != MAP_FAILED && heap_protect(base, 64 * MIB, &live, file, OFFSET) == 0 && pipe(ready) == 0);
    close(file);
    live = 2 * MIB, base[0] = 1, base[MIB] = 2;
    CHECK(madvise(base, live, MADV_DONTFORK) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(ready[0], &byte, 1) == 1 && base[0]++ == 1 && base[MIB] == 3);
        base[2 * MIB - 1] = 1;
        _exit(0);
    }
    base[MIB] = 3, live = 4 * MIB;
    CHECK(write(ready[1], "", 1) == 1 && ending(child) == 0 && base[0] == 1);
}

static void heap_end(void) {
    static size_t live = MIB;
    int file = new_file(4 * MIB);
    char *base = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(base != MAP_FAILED && heap_protect(base, 2 * MIB, &live, file, 0) == 0);
    CHECK(heap_protect(base + 2 * MIB, 2 * MIB, &live, file, 2 * MIB) == 0);
    pid_t child = fork();
    if (child == 0) _exit(!writable(base) || writable(base + MIB) || !writable(base + 2 * MIB) || writable(base + 3 * MIB));
    CHECK(ending(child) == 0 && writable(base + MIB));
}

static void closed(void) {
    struct peer peer = move();
    int other = new_file(2 * OFFSET);
    for (int file = 3; file < 20; file++) dup2(other, file);
    pid_t child = fork();
    if (child == 0) _exit(data = 0);
    CHECK(WEXITSTATUS(ending(child)) == 1 && SEEN(peer, data) == 7);
}

static void short_file(void) {
    CHECK(globals_move(new_file(MIB), 0) == -1 && data == 7);
    shared();
}

static void fixed(void) {
    struct peer peer;
    CHECK(!globals_find(&peer.base, &peer.len) && within(peer, &data) && within(peer, &big[BIG - 1]));
    CHECK(globals_move(new_file(peer.len), 0) == -1 && data == 7);
}

static void *rest(void *nothing) { return pause(), nothing; }

static void threaded(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, rest, NULL) == 0);
    fixed();
}

static void guarded(void) {
    uintptr_t page = sysconf(_SC_PAGESIZE);
    CHECK(mprotect((void *)((uintptr_t)&big[BIG / 2] & -page), page, PROT_NONE) == 0);
    fixed();
}

static void on_global_stack(void) {
    ucontext_t caller, coroutine;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = (void *)big, .ss_size = MIB}, coroutine.uc_link = &caller;
    makecontext(&coroutine, fixed, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
}

int main(int argc, char **argv) {
#define CASE(name) if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0
    CASE(shared); CASE(relro); CASE(split); CASE(sparse); CASE(unread); CASE(forks); CASE(threads_fork);
    CASE(signals); CASE(heap); CASE(closed); CASE(short_file); CASE(fixed); CASE(threaded);
    CASE(heap_end); CASE(guarded); CASE(on_global_stack);
    return 2;
}
