/* Atomics, on a word of the next PE's box that no other PE touches. */

/* Whether the word now has the bytes of `value`, and its neighbours are still zero. */
static int word_is(const void *value, size_t size) {
    shmem_quiet();
    shmem_ctx_quiet(ctx);
    memcpy(expected + size, value, size);
    shmem_getmem(got.bytes, box, 3 * size, next);
    return memcmp(got.bytes, expected, 3 * size) == 0;
}

/* `high` sets a bit in the upper half of the word. */
#define START(T) \
    T *word = (T *)box + 1, old = 0, now = 0, high = (T)((uint64_t)1 << (8 * sizeof(T) - 3)); \
    begin_round();
#define UPDATES(call, after) call; now = after; CHECK(word_is(&now, sizeof now));
#define FETCHES(call, after) old = call; CHECK(old == now); UPDATES(, after)
#define STARTS(C, call, after) old = 99; call; QUIET_##C(); CHECK(old == now); UPDATES(, after)

#define AMO_CALL(C, N, op, ...) ON_##C(TYPED(C, N, atomic_##op, ), __VA_ARGS__)

#define EXTENDED(C, N, T) { \
    START(T) \
    UPDATES(AMO_CALL(C, N, set, word, high), high) \
    FETCHES(AMO_CALL(C, N, fetch, (const T *)word), now) \
    FETCHES(AMO_CALL(C, N, swap, word, (T)-3), (T)-3) \
    STARTS(C, AMO_CALL(C, N, fetch_nbi, &old, word), now) \
    STARTS(C, AMO_CALL(C, N, swap_nbi, &old, word, (T)7), 7) \
}

#define STANDARD(C, N, T) { \
    START(T) \
    UPDATES(AMO_CALL(C, N, add, word, (T)-1), (T)-1) \
    UPDATES(AMO_CALL(C, N, inc, word), 0) \
    FETCHES(AMO_CALL(C, N, fetch_add, word, high), high) \
    FETCHES(AMO_CALL(C, N, fetch_inc, word), now + 1) \
    FETCHES(AMO_CALL(C, N, compare_swap, word, (T)1, (T)5), now) \
    FETCHES(AMO_CALL(C, N, compare_swap, word, now, (T)5), 5) \
    STARTS(C, AMO_CALL(C, N, fetch_add_nbi, &old, word, high), high + 5) \
    STARTS(C, AMO_CALL(C, N, fetch_inc_nbi, &old, word), now + 1) \
    STARTS(C, AMO_CALL(C, N, compare_swap_nbi, &old, word, now, (T)8), 8) \
}

#define BITWISE(C, N, T) { \
    START(T) \
    UPDATES(AMO_CALL(C, N, set, word, (T)0x5555), 0x5555) \
    UPDATES(AMO_CALL(C, N, or, word, (T)(high | 0x3)), now | high | 0x3) \
    UPDATES(AMO_CALL(C, N, xor, word, (T)0xc), now ^ 0xc) \
    UPDATES(AMO_CALL(C, N, and, word, (T)~0x30), now & (T)~0x30) \
    FETCHES(AMO_CALL(C, N, fetch_or, word, (T)0xc0), now | 0xc0) \
    FETCHES(AMO_CALL(C, N, fetch_xor, word, (T)0x300), now ^ 0x300) \
    FETCHES(AMO_CALL(C, N, fetch_and, word, (T)~0xc00), now & (T)~0xc00) \
    STARTS(C, AMO_CALL(C, N, fetch_or_nbi, &old, word, (T)0x3000), now | 0x3000) \
    STARTS(C, AMO_CALL(C, N, fetch_xor_nbi, &old, word, (T)0xc000), now ^ 0xc000) \
    STARTS(C, AMO_CALL(C, N, fetch_and_nbi, &old, word, (T)~high), now & (T)~high) \
}

#define X(N, T) static void extended_##N(void) { EXTENDED(, N, T) EXTENDED(ctx_, N, T) }
AMO(X) REAL(X)
#undef X
#define X(N, T) static void standard_##N(void) { STANDARD(, N, T) STANDARD(ctx_, N, T) }
AMO(X)
#undef X
#define X(N, T) static void bitwise_##N(void) { BITWISE(, N, T) BITWISE(ctx_, N, T) }
BIT(X)
#undef X

#define X(N, T) static void old_extended_##N(void) { \
    START(T) \
    UPDATES(TYPED(, N, set, )(word, high, next), high) \
    FETCHES(TYPED(, N, fetch, )(word, next), now) \
    FETCHES(TYPED(, N, swap, )(word, (T)-3, next), (T)-3) \
}
AMO(X) REAL(X)
#undef X

#define X(N, T) static void old_standard_##N(void) { \
    START(T) \
    UPDATES(TYPED(, N, add, )(word, high, next), high) \
    UPDATES(TYPED(, N, inc, )(word, next), now + 1) \
    FETCHES(TYPED(, N, fadd, )(word, (T)-3, next), now - 3) \
    FETCHES(TYPED(, N, finc, )(word, next), now + 1) \
    FETCHES(TYPED(, N, cswap, )(word, now, (T)5, next), 5) \
}
AMO(X)
#undef X

static void check_atomics(void) {
#define X(N, T) extended_##N();
    AMO(X) REAL(X)
#undef X
#define X(N, T) standard_##N();
    AMO(X)
#undef X
#define X(N, T) bitwise_##N();
    BIT(X)
#undef X
#define X(N, T) old_extended_##N();
    AMO(X) REAL(X)
#undef X
#define X(N, T) old_standard_##N();
    AMO(X)
#undef X
}
