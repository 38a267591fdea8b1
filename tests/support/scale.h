/* Lets a slow machine, such as the guest, run every test with fewer repetitions. */
#ifndef TESTS_SUPPORT_SCALE_H
#define TESTS_SUPPORT_SCALE_H

#include <stddef.h>

/* The count over $RPKV_TEST_DIVISOR, rounded up. Aborts if that is set and is no positive count. */
size_t scaled(size_t count);

#endif
