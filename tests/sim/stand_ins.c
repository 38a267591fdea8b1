/* Engine calls that the linker sends here (--wrap). */
#include "kv/log/segment.h"
#include "tests/sim/verdict.h"
#include "tests/support/wrap.h"

/* Each recovery opens a table, and faulting in new ones would take half of the time. */
static struct table idle_tables[8];
static size_t idle_count;

WRAP(int, table_open, struct table *table, uint64_t most_keys, uint64_t most_keys_later,
     bool shareable)
{
	if (idle_count == 0)
		return REAL(table_open)(table, most_keys, most_keys_later, shareable);
	*table = idle_tables[--idle_count];
	memset(table->shards, 0, table_used_bytes(table));
	for (size_t i = 0; i < (size_t)1 << table->shard_bits; i++)
		store_relaxed(&table->shards[i].buckets, STRIPE_BUCKETS);
	return RPKV_OK;
}

WRAP(void, table_close, struct table *table)
{
	if (table->shards != NULL && idle_count < COUNT_OF(idle_tables))
		idle_tables[idle_count++] = *table;
	else
		REAL(table_close)(table);
}

/* Recovery would cope, but until then no damaged record could be traced to its key. */
WRAP(int, segment_rebuild_index, struct store *store, struct segment *segment)
{
	expect(false, "a crash left a sealed index torn");
	return REAL(segment_rebuild_index)(store, segment);
}
