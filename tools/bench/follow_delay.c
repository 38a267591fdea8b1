/*
 * follow_delay ADDRESS: prints two medians, in nanoseconds. The first is a get's round trip. The
 * second runs from a put's return until a follower on another handle, which was waiting, has it.
 * One thread plays both, since two cores would not hold three that spin.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "rpkv.h"

#define ROUNDS 20001

static int by_size(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint64_t median(uint64_t *times)
{
	qsort(times, ROUNDS, sizeof(*times), by_size);
	return times[ROUNDS / 2];
}

static int measure(rpkv *writer, rpkv_follower *follower)
{
	static uint64_t gets[ROUNDS];
	static uint64_t delays[ROUNDS];
	static const char value[100];
	int status = RPKV_OK;

	for (size_t i = 0; i < ROUNDS && status == RPKV_OK; i++) {
		rpkv_event event;

		/* With this, it is waiting. */
		if (rpkv_follower_next(follower, 0, &event) != RPKV_AGAIN)
			return RPKV_IO;
		status = rpkv_put(writer, "key", 3, value, sizeof(value));
		delays[i] = clock_now_ns();
		if (status == RPKV_OK)
			status = rpkv_follower_next(follower, -1, &event);
		delays[i] = clock_now_ns() - delays[i];
	}
	for (size_t i = 0; i < ROUNDS && status == RPKV_OK; i++) {
		gets[i] = clock_now_ns();
		status = rpkv_get(writer, "key", 3, &(const void *){NULL}, &(size_t){0});
		gets[i] = clock_now_ns() - gets[i];
	}
	if (status == RPKV_OK)
		printf("%" PRIu64 " %" PRIu64 "\n", median(gets), median(delays));
	return status;
}

int main(int argc, char **argv)
{
	rpkv *writer = NULL;
	rpkv *reader = NULL;
	rpkv_follower *follower = NULL;
	const bool worked = argc == 2 && rpkv_open(argv[1], NULL, &writer) == RPKV_OK &&
	                    rpkv_open(argv[1], NULL, &reader) == RPKV_OK &&
	                    rpkv_keep_history(writer, 8 * MIB) == RPKV_OK &&
	                    rpkv_follow(reader, NULL, 0, RPKV_FROM_NOW, &follower) == RPKV_OK &&
	                    measure(writer, follower) == RPKV_OK;

	if (!worked)
		fprintf(stderr, "follow_delay ADDRESS: %s\n", rpkv_errmsg());
	rpkv_follower_close(follower);
	rpkv_close(reader);
	rpkv_close(writer);
	return !worked;
}
