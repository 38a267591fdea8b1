#define CHECKSUMMER checksummer_baseline
#include "kv/format/checksum_width.h"

const struct checksummer *checksummer_for_cpu(void)
{
#if defined(__x86_64__)
	if (__builtin_cpu_supports("avx512f"))
		return &checksummer_avx512;
	if (__builtin_cpu_supports("avx2"))
		return &checksummer_avx2;
#endif
	return &checksummer_baseline;
}
