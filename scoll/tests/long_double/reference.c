/* Writes the size and alignment of long double as two bytes, then a record for each pair of numbers. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    enum { COUNT = 60 };
    long double numbers[COUNT] = {0.0L, -0.0L, 1, -1, INFINITY, -INFINITY, NAN, DBL_MAX, 1 + 0x1p-60L, 1 - 0x1p-60L,
                                  LDBL_MAX / 4, -LDBL_MIN};
    srand48(1);
    for (int i = 12; i < COUNT; i++) numbers[i] = (long double)mrand48() / (1 + lrand48() % 100000);

    putchar(sizeof(long double));
    putchar(_Alignof(long double));
    for (int i = 0; i < COUNT * COUNT; i++) {
        long double a = numbers[i / COUNT], b = numbers[i % COUNT];
        long double lesser = isunordered(a, b) ? NAN : a < b || (a == b && signbit(a)) ? a : b;
        long double greater = isunordered(a, b) ? NAN : a > b || (a == b && !signbit(a)) ? a : b;
        volatile double rounded = a;
        long double record[] = {a, b, a + b, a * b, lesser, greater, rounded};
        if (fwrite(record, sizeof record, 1, stdout) != 1) return 1;
    }
    return 0;
}
