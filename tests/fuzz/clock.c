/* Stands in for kv/base/clock.c. Each look passes the client's longest pause, so none sleeps. */
#include "kv/base/clock.h"

#include "tests/fuzz/fuzz.h"
#include "tests/support/seeded.h"

#define STEP_NS (250 * NS_PER_MS)
#define WALL_MS UINT64_C(1700000000000)

static uint64_t now_ns;
static uint64_t random_state;

void clock_rewind(void)
{
	now_ns = random_state = 0;
}

uint64_t clock_now_ns(void)
{
	return now_ns += STEP_NS;
}

uint64_t clock_lease_ns(void)
{
	return clock_now_ns();
}

uint64_t clock_wall_ms(void)
{
	return WALL_MS + now_ns / NS_PER_MS;
}

uint64_t clock_cpu_ns(void)
{
	return now_ns;
}

void random_fill(void *target, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)target)[i] = (uint8_t)seeded_next(&random_state);
}
