/* Time and randomness from the system. */
#ifndef KV_BASE_CLOCK_H
#define KV_BASE_CLOCK_H

#include <stddef.h>
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NEVER UINT64_MAX

/* Monotonic; every deadline is on this clock. */
uint64_t clock_now_ns(void);

/* The same, but it also counts the time for which the machine was suspended. */
uint64_t clock_lease_ns(void);

/* Since 1970. */
uint64_t clock_wall_ms(void);

/* CPU time of the whole process. */
uint64_t clock_cpu_ns(void);

/* Unpredictable bytes, for nonces and identities. */
void random_fill(void *target, size_t length);

#endif
