/* What the test programs share. */
#ifndef CHECK_H
#define CHECK_H

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) check_that(condition, __func__, #condition)

static inline void check_that(int holds, const char *function, const char *condition) {
    if (!holds) {
        fprintf(stderr, "%s: %s is false\n", function, condition);
        exit(1);
    }
}

/* A program's cases. Its first argument picks one. */
struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(name) {#name, name}

static inline void run_case(const struct test_case *cases, size_t count, const char *name) {
    while (count > 0 && strcmp(cases[count - 1].name, name) != 0) count--;
    CHECK(count > 0);
    cases[count - 1].run();
}

#endif
