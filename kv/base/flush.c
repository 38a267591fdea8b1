#include "kv/base/flush.h"

#include <libpmem.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "kv/base/bytes.h"

/* Below this, libpmem would flush a copy's partial lines, which costs more than streaming them. */
#define SHORT_COPY 2048

void flush_lines(const void *address, size_t length)
{
	pmem_flush(address, length);
}

void flush_copy(void *target, const void *source, size_t length)
{
#if defined(__x86_64__)
	if (length < SHORT_COPY) {
		for (size_t word = 0; word < length / 8; word++)
			_mm_stream_si64((long long *)target + word,
			                (long long)load_u64((const char *)source + word * 8));
		return;
	}
#endif
	pmem_memcpy(target, source, length, PMEM_F_MEM_NODRAIN | PMEM_F_MEM_NONTEMPORAL);
}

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
