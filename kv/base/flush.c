#include "kv/base/flush.h"

#include <libpmem.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "kv/base/bytes.h"

/* Below this, libpmem's wider stores do not pay for the call. */
#define SHORT_COPY 2048

void flush_lines(const void *address, size_t length)
{
	pmem_flush(address, length);
}

#if defined(__x86_64__)
static void stream_words(uint8_t *target, const uint8_t *source, size_t length)
{
#pragma GCC unroll 4
	for (size_t at = 0; at < length; at += 8)
		_mm_stream_si64((long long *)(target + at), (long long)load_u64(source + at));
}

/* libpmem gets whole cache lines alone. It would read a partial one from memory, and flush it. */
void flush_copy(void *target, const void *source, size_t length)
{
	if (length < SHORT_COPY) {
		stream_words(target, source, length);
		return;
	}

	const size_t first = -(uintptr_t)target % CACHE_LINE;
	const size_t end = length - (length - first) % CACHE_LINE;

	stream_words(target, source, first);
	pmem_memcpy((uint8_t *)target + first, (const uint8_t *)source + first, end - first,
	            PMEM_F_MEM_NODRAIN | PMEM_F_MEM_NONTEMPORAL);
	stream_words((uint8_t *)target + end, (const uint8_t *)source + end, length - end);
}
#else
void flush_copy(void *target, const void *source, size_t length)
{
	pmem_memcpy(target, source, length, PMEM_F_MEM_NODRAIN | PMEM_F_MEM_NONTEMPORAL);
}
#endif

void flush_fence(void)
{
#if defined(__x86_64__)
	/* Streaming needs a fence, and pmem_drain has none on a CPU with only CLFLUSH. */
	_mm_sfence();
#else
	pmem_drain();
#endif
}

void flush_full_fence(void)
{
	flush_fence();
	atomic_thread_fence(memory_order_seq_cst);
}
