#include "tests/flushes/cache.h"

#include <libpmem.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kv/base/bytes.h"
#include "kv/base/flush.h"
#include "tests/support/wrap.h"

static struct {
	uintptr_t start;
	size_t length;
	bool durable;
} ranges[4096];
static size_t range_count;
static void (*fence_action)(void *context);
static void *fence_context;

static void note(const void *address, size_t length, bool durable)
{
	if (range_count == COUNT_OF(ranges))
		abort();
	ranges[range_count].start = (uintptr_t)address;
	ranges[range_count].length = length;
	ranges[range_count++].durable = durable;
}

static void drain(void)
{
	for (size_t i = 0; i < range_count; i++)
		ranges[i].durable = true;
}

void cache_reset(void)
{
	range_count = 0;
	fence_action = NULL;
}

bool cache_made_durable(const void *address, size_t length)
{
	for (size_t i = 0; i < range_count; i++)
		if (ranges[i].durable && ranges[i].start <= (uintptr_t)address &&
		    (uintptr_t)address + length <= ranges[i].start + ranges[i].length)
			return true;
	return false;
}

bool cache_is_draining(void)
{
	return range_count > 0 && !ranges[range_count - 1].durable;
}

void cache_at_full_fence(void (*action)(void *context), void *context)
{
	fence_action = action;
	fence_context = context;
}

WRAP(void, pmem_flush, const void *address, size_t length)
{
	note(address, length, false);
	REAL(pmem_flush)(address, length);
}

WRAP(void, flush_copy, void *target, const void *source, size_t length)
{
	note(target, length, false);
	REAL(flush_copy)(target, source, length);
}

WRAP(void, flush_fence, void)
{
	drain();
	REAL(flush_fence)();
}

WRAP(void, flush_full_fence, void)
{
	void (*action)(void *context) = fence_action;

	drain();
	fence_action = NULL;
	if (action != NULL)
		action(fence_context);
	REAL(flush_full_fence)();
}

WRAP(int, msync, void *address, size_t length, int flags)
{
	note(address, length, true);
	return REAL(msync)(address, length, flags);
}
