/* One history: who runs next, which packet arrives, and what goes wrong. */
#ifndef TESTS_STACK_SCHEDULE_H
#define TESTS_STACK_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

/* The seed modulo FLAVOURS is the transport's flavour. False: see verdict_text. */
bool schedule_run(uint64_t seed);

#endif
