/* The released fields of a struct that abidiff is told to pass over. This file is only compiled. */
#include <rpkv.h>

#define COUNTER(field, index)                                                                      \
	_Static_assert(offsetof(rpkv_handle_counters, field) == (index) * sizeof(uint64_t) &&      \
	                       sizeof(((rpkv_handle_counters *)NULL)->field) == sizeof(uint64_t),  \
	               #field " is released")

COUNTER(embedded_writes, 0);
COUNTER(apm_appends, 1);
COUNTER(apm_puts, 2);
COUNTER(gpspm_writes, 3);
COUNTER(gpspm_messages, 4);
COUNTER(embedded_gets, 5);
COUNTER(one_sided_gets, 6);
COUNTER(served_gets, 7);
COUNTER(work_requests, 8);
COUNTER(reconnects, 9);
