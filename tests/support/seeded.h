/* Numbers and bytes that a seed fixes, so that every run of a test is the same. */
#ifndef TESTS_SUPPORT_SEEDED_H
#define TESTS_SUPPORT_SEEDED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t seeded_next(uint64_t *state);

void seeded_fill(void *target, size_t length, uint64_t seed);

/* Whether seeded_fill would give these bytes. */
bool seeded_matches(const void *bytes, size_t length, uint64_t seed);

#endif
