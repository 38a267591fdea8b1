/* What a target defines, and what it may use. Each fuzz_*.c is a program. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "kv/base/bytes.h"
#include "kv/base/rpkv_base.h"

struct input {
	const uint8_t *bytes;
	size_t length;
};

/* The target's: as many runs as take a few seconds, its first inputs, and one run. */
extern const unsigned fuzz_usual_runs;
void fuzz_make_seeds(void);
void fuzz_one(struct input input);

void seed_bytes(const void *bytes, size_t length);
void seed_text(const char *text);

/* Consumes up to `length` bytes and says how many. The rest of `target` is zeroed. */
size_t input_take(struct input *input, void *target, size_t length);

/* A copy with a final NUL, for the caller to free. */
char *input_text(struct input input);

/* Reads every byte, so that the sanitizer checks the range. */
void touch(const void *bytes, size_t length);

#define require(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
_Noreturn void broken(const char *condition, const char *file, int line);

/* Time and randomness start afresh for each input, so that a finding repeats. */
void clock_rewind(void);

#endif
