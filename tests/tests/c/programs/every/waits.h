/* Waits and tests. Each wait is for words that the previous PE has just begun to put. */

/* Puts 4, 5, 6 and -1 into the next PE's `words`, one at a time. */
#define SEND(N, T) \
    begin_round(); \
    for (int i = 0; i < 4; i++) shmem_##N##_p((T *)box + i, (T)(i < 3 ? 4 + i : -1), next);

#define X(N, T) static void wait_##N(void) { \
    T *words = (T *)box; \
    SEND(N, T) \
    TYPED(, N, wait_until, )(words + 1, SHMEM_CMP_GT, (T)4); \
    CHECK(words[1] == 5); \
    shmem_barrier_all(); \
    for (int value = 4; value <= 6; value++) { \
        int results[] = {5 == value, 5 != value, 5 > value, 5 >= value, 5 < value, 5 <= value}; \
        for (int i = 0; i < 6; i++) CHECK(TYPED(, N, test, )(words + 1, comparisons[i], (T)value) == results[i]); \
    } \
    CHECK(TYPED(, N, test, )(words + 3, SHMEM_CMP_LT, (T)1) == (words[3] < 1)); \
}
static const int comparisons[] = {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE};
WAIT(X)
#undef X

/* Of the three words that `status` leaves in, all are `at_least`, and one is `exactly`. */
#define ARRAYS(N, T, suffix, at_least, exactly) \
    SEND(N, T) \
    CHECK(TYPED(, N, wait_until_any, suffix)(words, 5, status, SHMEM_CMP_EQ, exactly) == 1); \
    SEND(N, T) \
    CHECK(TYPED(, N, wait_until_some, suffix)(words, 5, indices, status, SHMEM_CMP_EQ, exactly) == 1 && indices[0] == 1); \
    SEND(N, T) \
    TYPED(, N, wait_until_all, suffix)(words, 5, status, SHMEM_CMP_GE, at_least); \
    CHECK(words[0] == 4 && words[1] == 5 && words[2] == 6); \
    CHECK(TYPED(, N, test_all, suffix)(words, 5, status, SHMEM_CMP_GE, at_least) == 1); \
    CHECK(TYPED(, N, test_all, suffix)(words, 5, NULL, SHMEM_CMP_GE, at_least) == 0); \
    CHECK(TYPED(, N, test_any, suffix)(words, 5, status, SHMEM_CMP_EQ, exactly) == 1); \
    CHECK(TYPED(, N, test_any, suffix)(words, 5, status, SHMEM_CMP_LT, at_least) == SIZE_MAX); \
    CHECK(TYPED(, N, test_some, suffix)(words, 5, indices, status, SHMEM_CMP_NE, exactly) == 2); \
    CHECK(indices[0] + indices[1] == 2 && indices[0] != 1);

#define X(N, T) static void arrays_##N(void) { \
    const int status[] = {0, 0, 0, 1, -1}; \
    const T least[] = {4, 5, 6, 7, 8}, exact[] = {9, 5, 9, (T)-1, 0}; \
    T *words = (T *)box; \
    size_t indices[5]; \
    ARRAYS(N, T, , (T)4, (T)5) \
    ARRAYS(N, T, _vector, least, exact) \
}
WAIT(X)
#undef X

static void check_waits(void) {
#define X(N, T) wait_##N(); arrays_##N();
    WAIT(X)
#undef X
#define X(N, T) SEND(N, T) shmem_##N##_wait((T *)box + 2, 0); CHECK(((T *)box)[2] == 6);
    ABIT(X)
#undef X
    SEND(long, long)
    shmem_wait((long *)box, 0);
    (shmem_wait_until)((long *)box + 3, SHMEM_CMP_LT, 0);
    CHECK(((long *)box)[0] == 4 && ((long *)box)[3] == -1);
}
