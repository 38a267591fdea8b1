/* The released fields of the structs that abidiff is told to pass over. It is only compiled. */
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

#define FIELD(type, field, offset, size)                                                           \
	_Static_assert(offsetof(type, field) == (offset) &&                                        \
	                       sizeof(((type *)NULL)->field) == (size),                            \
	               #field " is released")

FIELD(rpkv_store_stats, pool_id, 0, 16);
FIELD(rpkv_store_stats, format, 16, 4);
FIELD(rpkv_store_stats, medium, 20, 4);
FIELD(rpkv_store_stats, survives_power_loss, 24, 4);
FIELD(rpkv_store_stats, offers_apm, 28, 4);
FIELD(rpkv_store_stats, read_only, 32, 4);
FIELD(rpkv_store_stats, connections, 36, 4);
FIELD(rpkv_store_stats, pool_bytes, 40, 8);
FIELD(rpkv_store_stats, max_value, 48, 8);
FIELD(rpkv_store_stats, keys, 56, 8);
FIELD(rpkv_store_stats, live_bytes, 64, 8);
FIELD(rpkv_store_stats, free_bytes, 72, 8);
FIELD(rpkv_store_stats, table_bytes, 80, 8);
FIELD(rpkv_store_stats, segments, 88, 8);
FIELD(rpkv_store_stats, segment_bytes, 96, 8);
FIELD(rpkv_store_stats, free_segments, 104, 8);
FIELD(rpkv_store_stats, client_leases, 112, 8);
FIELD(rpkv_store_stats, cleaned_segments, 120, 8);
FIELD(rpkv_store_stats, cleaned_bytes, 128, 8);
FIELD(rpkv_store_stats, served_gets, 136, 8);
FIELD(rpkv_store_stats, one_sided_gets, 144, 8);
FIELD(rpkv_store_stats, cpu_ns, 152, 8);
FIELD(rpkv_store_stats, version_ceiling, 160, 8);
FIELD(rpkv_store_stats, expired_until_ms, 168, 8);

FIELD(rpkv_options, struct_size, 0, 8);
FIELD(rpkv_options, pool_size, 8, 8);
FIELD(rpkv_options, max_value, 16, 8);
FIELD(rpkv_options, auth_file, 24, 8);
FIELD(rpkv_options, writer_name, 32, 8);
FIELD(rpkv_options, method, 40, 4);
FIELD(rpkv_options, wait, 44, 4);
FIELD(rpkv_options, reads, 48, 4);
FIELD(rpkv_options, timeout_ms, 52, 4);
FIELD(rpkv_options, queue_depth, 56, 4);
FIELD(rpkv_options, create, 60, 1);
FIELD(rpkv_options, require_power_loss, 61, 1);
