#include "kv/write/commit.h"

#include "kv/base/error.h"
#include "kv/log/history.h"
#include "kv/log/space.h"
#include "kv/log/stamps.h"
#include "kv/read/order.h"
#include "kv/read/snapshot.h"
#include "kv/reclaim/expire.h"
#include "kv/wire/reference.h"
#include "kv/write/addition.h"
#include "kv/write/claim.h"
#include "kv/write/plan.h"

#define STAGING_BYTES (64 * KIB)
#define SPANS_AT_ONCE 256

/* The writes that share one persist. */
struct group {
	struct writer *writer;
	struct write *writes;
	size_t count;
	enum placement placement;
	uint32_t *shards; /* in rising order, each once; NULL for a lone write */
	uint32_t only_shard;
	size_t shard_count;
	uint32_t tail; /* of the lease, once the planned records are in */
	uint64_t last_stamp;
	bool blind; /* its writes were accepted without a lookup */
};

bool write_load(const struct store *store, const uint8_t *record, uint64_t room,
                struct write *write)
{
	struct record *header = &write->header;

	if (!record_load(record, room, header) || record_is_lost(header) ||
	    header->value_length >
	            (header->kind == RECORD_VALUE ? store->layout.super.max_value : 0))
		return false;
	write->record = record;
	write->adds = write->refers = write->is_stamped = false;
	write->check = CHECK_NONE;
	write->builds_on = 0;
	write->size = (uint32_t)record_size(header);
	write->key = record_key(header, record, store->seed);
	write_prefetch(store, write);
	return true;
}

static size_t shard_words(const struct table *table)
{
	return ((size_t)1 << table->shard_bits) / 64;
}

static size_t scratch_bytes(const struct table *table, size_t count)
{
	return shard_words(table) * (sizeof(uint64_t) + 64 * sizeof(uint32_t)) +
	       plan_scratch_bytes(count);
}

static void list_shards(struct group *group, uint64_t *wanted)
{
	const struct table *table = &group->writer->store->table;

	memset(wanted, 0, shard_words(table) * sizeof(*wanted));
	for (size_t i = 0; i < group->count; i++) {
		const uint32_t shard = shard_number(table->shard_bits, group->writes[i].key.hash);

		wanted[shard / 64] |= UINT64_C(1) << shard % 64;
		if (group->writes[i].check == CHECK_STORE)
			memset(wanted, 0xff, shard_words(table) * sizeof(*wanted));
	}
	for (uint32_t word = 0; word < shard_words(table); word++)
		for (uint64_t bits = wanted[word]; bits != 0; bits &= bits - 1)
			group->shards[group->shard_count++] =
				word * 64 + (uint32_t)__builtin_ctzll(bits);
}

static struct shard *group_shard(const struct group *group, size_t index)
{
	return &group->writer->store->table
	                .shards[group->shards != NULL ? group->shards[index] : group->only_shard];
}

static void refuse(struct write *writes, size_t count, int status)
{
	for (size_t i = 0; i < count; i++) {
		struct sender *sender = writes[i].sender;

		writes[i].status = status;
		writes[i].effective = false;
		if (sender != NULL && writes[i].header.flags & RECORD_APPEND &&
		    sender->append_failure == RPKV_OK)
			sender->append_failure = status;
		if (sender != NULL && (sender->stops_at_failure ||
		                       (sender->stops_at_conflict && status == RPKV_CONFLICT)))
			store_relaxed(&sender->barred, status);
	}
}

/*
 * A refused record in a message takes no place. In a lease it has one, and is stamped void; unless
 * it was shipped, since a stream must end there.
 */
static bool is_stored(const struct group *group, const struct write *write)
{
	if (write->check != CHECK_NONE)
		return false;
	return write->status == RPKV_OK || (group->placement != IN_MESSAGES && !write->is_stamped);
}

/* One stamp for the batch: above its keys' versions, and above all before it in the lease. */
static void stamp_batch(struct group *group, struct write *batch, size_t length)
{
	struct writer *writer = group->writer;
	const struct table *table = &writer->store->table;
	const struct segment *segment = writer->segment;
	uint64_t stamp = writer->last_stamp;

	for (size_t i = 0; i < length; i++)
		stamp = max_u64(stamp, table_shard(table, batch[i].key.hash)->last_stamp);
	stamp = batch->is_stamped ? batch->header.stamp & STAMP_SEQUENCE : stamp + 1;
	group->last_stamp = stamp;
	writer->last_stamp = max_u64(writer->last_stamp, stamp);

	for (size_t i = 0; i < length; i++) {
		struct write *write = &batch[i];
		struct record *header = &write->header;

		table_shard(table, write->key.hash)->last_stamp = stamp;
		header->stamp = stamp | (write->effective ? 0 : STAMP_VOID) |
		                (group->tail == segment->tail ? STAMP_GROUP_START : 0);
		if (group->placement == IN_MESSAGES || write->is_stamped)
			header->lease_check = record_lease_check(
				header, write->key.hash, segment->stored.lease_nonce, group->tail);
		header->stamp_check = record_stamp_check(header, write->key.hash, write->expiry_ms,
		                                         segment->stored.nonce, group->tail);
		write->location = location_of(segment->number, group->tail);
		group->tail += write->size;
	}
}

static void prefetch_keys(const struct group *group)
{
	for (size_t i = 0; i < group->count; i++)
		read_prefetch(group->writer->store, group->writes[i].key.hash, READ_KEY_LINES);
}

/* Ends the group early at a batch that lacks budget, unless the caller has just sought more. */
static void plan(struct group *group, bool reclaim_tried)
{
	for (size_t first = 0; first < group->count;) {
		struct write *batch = &group->writes[first];
		const size_t length = batch_length(batch);
		const int status = plan_batch(group->writer, group->writes, first, length);

		if (status == RPKV_FULL && !reclaim_tried) {
			if (batch->adds)
				addition_unresolve(batch);
			group->count = first;
			return;
		}
		for (size_t i = 0; i < length; i++)
			batch[i].status = RPKV_OK;
		if (status != RPKV_OK)
			refuse(batch, length, status);

		size_t checks = 0;

		while (checks + 1 < length && batch[checks].check != CHECK_NONE)
			checks++;
		if (is_stored(group, batch + checks))
			stamp_batch(group, batch + checks, length - checks);
		first += length;
	}
}

/* The header with its stamp, and the expiry that the engine resolved. */
static size_t put_head(uint8_t *target, const struct write *write)
{
	memcpy(target, &write->header, sizeof(write->header));
	if (write->header.flags & RECORD_EXPIRES)
		memcpy(target + sizeof(write->header), &write->expiry_ms, sizeof(write->expiry_ms));
	return record_key_offset(&write->header);
}

/* Bytes on their way into the pool, gathered into few large writes. */
struct gatherer {
	struct store *store;
	uint8_t *staging;
	size_t staged;
	uint8_t *target; /* of the staged bytes */
	int status;
};

static void write_out(struct gatherer *gatherer, const uint8_t *bytes, size_t length)
{
	if (gatherer->status == RPKV_OK && length > 0)
		gatherer->status = store_write(gatherer->store, gatherer->target, bytes, length);
	gatherer->target += length;
}

/* A long piece goes straight from where it is. Room for the next record's head always remains. */
static void gather(struct gatherer *gatherer, const uint8_t *bytes, size_t length)
{
	const bool copy_costs_more =
		gatherer->store->layout.platform.writes_memory && length >= REFERRED_FROM_BYTES / 2;

	if (!copy_costs_more &&
	    gatherer->staged + length + 2 * sizeof(struct record) <= STAGING_BYTES) {
		memcpy(gatherer->staging + gatherer->staged, bytes, length);
		gatherer->staged += length;
		return;
	}
	write_out(gatherer, gatherer->staging, gatherer->staged);
	write_out(gatherer, bytes, length);
	gatherer->staged = 0;
}

static int persist_messages(const struct group *group)
{
	struct store *store = group->writer->store;
	const struct segment *segment = group->writer->segment;
	const struct span span = {segment->base + segment->tail, group->tail - segment->tail,
	                          false};
	struct gatherer gatherer = {.store = store,
	                            .staging = buffer_data(&group->writer->staging),
	                            .target = span.address};

	for (size_t i = 0; i < group->count; i++) {
		const struct write *write = &group->writes[i];

		if (!is_stored(group, write))
			continue;

		const struct pieces pieces =
			record_pieces(&write->header, write->record, write->refers);
		const size_t head = put_head(gatherer.staging + gatherer.staged, write);

		gatherer.staged += head;
		gather(&gatherer, pieces.front + head, pieces.front_length - head);
		if (pieces.middle != NULL) {
			gather(&gatherer, pieces.middle, pieces.middle_length);
			gather(&gatherer, pieces_last_word(&pieces), LAST_WORD_BYTES);
		}
	}
	write_out(&gatherer, gatherer.staging, gatherer.staged);
	return gatherer.status != RPKV_OK ? gatherer.status : store_persist(store, &span, 1);
}

static int persist_in_place(const struct group *group)
{
	struct store *store = group->writer->store;
	const struct segment *segment = group->writer->segment;
	struct span spans[SPANS_AT_ONCE];
	size_t span_count = 0;
	uint8_t *record = segment->base + segment->tail;
	const bool stamps_alone = group->placement == IN_LEASE_FLUSHED;
	int status = RPKV_OK;

	if (!stamps_alone)
		spans[span_count++] = (struct span){record, group->tail - segment->tail, true};
	for (size_t i = 0; i < group->count && status == RPKV_OK;
	     record += group->writes[i++].size) {
		const size_t head = put_head(record, &group->writes[i]);

		if (stamps_alone)
			spans[span_count++] = (struct span){record, head, true};
		if (span_count == SPANS_AT_ONCE || i + 1 == group->count) {
			status = store_persist(store, spans, span_count);
			span_count = 0;
		}
	}
	return status;
}

static int persist(const struct group *group)
{
	struct writer *writer = group->writer;
	struct store *store = writer->store;

	if (group->tail == writer->segment->tail)
		return RPKV_OK;
	/* The ceiling first, so that no restart can issue one of these stamps again. */
	if (writer->last_stamp >= atomic_load(&store->stamp_ceiling) &&
	    stamps_cover(store, writer->last_stamp) != RPKV_OK)
		return RPKV_READ_ONLY;
	if (group->placement == IN_MESSAGES &&
	    segment_prepare(store, writer->segment, group->tail) != RPKV_OK)
		return RPKV_READ_ONLY;
	if ((group->placement == IN_MESSAGES ? persist_messages(group) : persist_in_place(group)) !=
	    RPKV_OK)
		return RPKV_UNKNOWN;
	/* A store fence holds up no loads, so the old records can come while the new ones leave. */
	if (group->blind) {
		prefetch_keys(group);
		plan_look_up(writer, group->writes, group->count);
	}
	return RPKV_OK;
}

/* Whether the group must reach the backups too. */
static bool is_shipped(const struct group *group)
{
	return group->writer->store->replicas != NULL && !group->writes->is_stamped;
}

/* Before planning, since a record that has its stamp must not fail to be shipped. */
static bool prepare_shipment(const struct group *group)
{
	struct writer *writer = group->writer;
	size_t bytes = 0;

	for (size_t i = 0; i < group->count; i++)
		bytes += group->writes[i].size;
	buffer_clear(&writer->shipment);
	return buffer_reserve(&writer->shipment, bytes) != NULL;
}

static void ship(const struct group *group)
{
	struct writer *writer = group->writer;
	const struct replicas *replicas = writer->store->replicas;

	for (const struct write *write = group->writes; write < group->writes + group->count;
	     write++) {
		if (!is_stored(group, write))
			continue;

		uint8_t *copy = buffer_extend(&writer->shipment, write->size);

		memcpy(copy, write->record, write->size);
		put_head(copy, write);
	}
	replicas->calls->ship(replicas->context, &writer->shipment, group->last_stamp);
}

/*
 * The backups persist while this store does. If its term ends meanwhile, the records are still part
 * of its stream, and so are published; but nobody reads a backup, and no reply leaves.
 */
static int persist_everywhere(const struct group *group)
{
	const struct replicas *replicas = group->writer->store->replicas;

	if (group->tail == group->writer->segment->tail)
		return RPKV_OK;
	ship(group);
	if (persist(group) != RPKV_OK)
		return RPKV_UNKNOWN;
	replicas->calls->await(replicas->context, !group->writes->sender->needs_no_min_copies);
	return RPKV_OK;
}

static void keep_order(struct store *store, const struct write *write)
{
	const bool replaces_damage = write_replaces_live(write) && write->before.damaged;

	if (write->header.flags & RECORD_INTERNAL)
		return;
	if (write->header.kind != RECORD_VALUE)
		order_remove(store, &write->key, replaces_damage);
	else if (!write_replaces_live(write) || replaces_damage)
		order_add(store, &write->key, replaces_damage);
}

static void publish_write(struct writer *writer, const struct write *write)
{
	struct store *store = writer->store;
	const struct found *before = &write->before;

	counter_add(&writer->live.keys, plan_added_keys(write));
	counter_add(&writer->live.expiring_keys, plan_added_expiring_keys(write));
	counter_add(&writer->live.bytes, plan_added_bytes(write));
	counter_add(&writer->live.charge, plan_added_charge(store, write));
	if (write->expiry_ms != 0)
		expire_note(store, writer->segment, write->expiry_ms);
	if (order_is_kept(store))
		keep_order(store, write);
	if (before->slot == 0) {
		table_insert(&store->table, write->key.hash, write_slot(write));
		return;
	}

	struct probe probe = probe_start(&store->table, write->key.hash);

	if (snapshots_are_open(store))
		snapshots_preserve(store, write->key.hash, before);
	probe_seek(&probe, before->slot & SLOT_LOCATION);
	probe_replace(&probe, write_slot(write));
	/* A value that is gone by expiry was counted dead then. */
	if (!(before->slot & SLOT_GONE) || before->stamp & ENTRY_TOMBSTONE)
		segment_add_dead(store, &store->segments[slot_segment(before->slot)], before->size);
}

static void announce_changes(const struct table *table, const struct write *batch)
{
	const size_t length = batch_length(batch);

	for (const struct write *write = batch; write < batch + length; write++)
		if (write->effective && write->before.slot != 0)
			table_announce_change(table, write->key.hash,
			                      write->before.slot & SLOT_LOCATION);
}

/* Before any shard is marked, since a store to a page of a file can wait for the disk. */
static void index_group(const struct group *group)
{
	const struct store *store = group->writer->store;
	struct segment *segment = group->writer->segment;

	for (const struct write *write = group->writes; write < group->writes + group->count;
	     write++) {
		if (!is_stored(group, write))
			continue;
		segment_add(store, segment,
		            record_entry(&write->header, write->key.hash, segment->tail));
		if (!write->effective)
			segment_add_dead(store, segment, write->size);
	}
}

/* All shards are marked before any changes, so no reader sees part of a batch. */
static void publish(const struct group *group)
{
	const struct table *table = &group->writer->store->table;

	index_group(group);
	for (size_t i = 0; i < group->shard_count; i++)
		table_begin_change(table, group_shard(group, i));
	for (size_t i = 0; i < group->count; i++) {
		const struct write *write = &group->writes[i];

		if (table->change_counts != NULL &&
		    (i == 0 || !(write[-1].header.flags & RECORD_CONTINUES)))
			announce_changes(table, write);
		if (write->effective)
			publish_write(group->writer, write);
	}
	for (size_t i = 0; i < group->shard_count; i++)
		table_end_change(table, group_shard(group, i));
}

/* Finds the group's shards, and which of its writes share a key. False without memory. */
static bool survey(struct group *group)
{
	struct writer *writer = group->writer;
	const struct table *table = &writer->store->table;

	if (group->count == 1) {
		group->only_shard = shard_number(table->shard_bits, group->writes->key.hash);
		group->shard_count = 1;
		group->writes->earlier = -1;
		return true;
	}

	uint8_t *scratch = buffer_reserve(&writer->scratch, scratch_bytes(table, group->count));

	if (scratch == NULL)
		return false;
	group->shards = (uint32_t *)((uint64_t *)scratch + shard_words(table));
	list_shards(group, (uint64_t *)scratch);
	plan_link_keys(group->writes, group->count, group->shards + group->shard_count);
	return true;
}

/* Going blind pays where the lookups can overlap a wait: a lone write's fence, or the backups. */
static void judge_and_stamp(struct group *group, bool ships, bool reclaim_tried)
{
	struct writer *writer = group->writer;

	if (ships)
		writer->backups_budget = atomic_load(&writer->store->replicas->least_budget);
	group->blind = (group->count == 1 || ships) && !group->writes->is_stamped &&
	               plan_blindly(writer, group->writes, group->count);
	if (group->blind) {
		for (size_t i = 0; i < group->count; i++)
			stamp_batch(group, &group->writes[i], 1);
		return;
	}
	if (ships && group->count > 1)
		prefetch_keys(group);
	plan(group, reclaim_tried);
}

/* Returns how many of the writes have their status. */
static size_t commit_group(struct group *group, bool reclaim_tried)
{
	struct writer *writer = group->writer;
	const bool ships = is_shipped(group);

	if (!survey(group) || (ships && !prepare_shipment(group)) ||
	    (group->placement == IN_MESSAGES &&
	     buffer_reserve(&writer->staging, STAGING_BYTES) == NULL)) {
		refuse(group->writes, group->count, RPKV_IO);
		return group->count;
	}

	if (group->placement != IN_MESSAGES)
		claim_give_way(writer->store, group->writes->sender);

	const bool has_history = history_is_kept(writer->store);
	const uint32_t first_entry = load_relaxed(&writer->segment->count);

	/* Before the locks, which are then held for less time. */
	if (group->count > 1 && !ships)
		prefetch_keys(group);
	group->tail = writer->segment->tail;
	if (has_history)
		history_lock_for_group(writer);
	for (size_t i = 0; i < group->shard_count; i++)
		lock_acquire(&group_shard(group, i)->lock);

	judge_and_stamp(group, ships, reclaim_tried);

	/* Durable first, then visible: no reader may see what a crash could take back. */
	const int status = ships ? persist_everywhere(group) : persist(group);

	if (status == RPKV_OK)
		publish(group);
	else
		refuse(group->writes, group->count, status);
	for (size_t i = 0; i < group->shard_count; i++)
		lock_release(&group_shard(group, i)->lock);
	/* Before the next writer's turn, which may need the credit that is left over. */
	space_settle(writer);
	if (has_history)
		history_unlock_after_group(writer, first_entry, group->last_stamp);
	if (segment_checkpoint_is_due(writer->store, writer->segment, 0))
		segment_checkpoint(writer->store, writer->segment, writer->segment->stored.state,
		                   writer->last_stamp);
	return group->count;
}

/*
 * The longest sequence of whole batches that fits in `room`. `*needed` is the first batch's
 * footprint.
 */
static size_t count_fitting(const struct write *writes, size_t count, uint32_t room,
                            uint32_t *needed)
{
	uint64_t bytes = 0;
	size_t fitting = 0;

	*needed = 0;
	for (size_t i = 0; i < count && i < MOST_GROUP_WRITES; i++) {
		bytes += footprint(writes[i].size);
		if (writes[i].header.flags & RECORD_CONTINUES)
			continue;
		if (*needed == 0)
			*needed = (uint32_t)bytes;
		if (bytes > room)
			break;
		fitting = i + 1;
	}
	return fitting;
}

static void count_outcomes(struct writer *writer, const struct write *writes, size_t count)
{
	for (const struct write *write = writes; write < writes + count; write++) {
		const uint8_t flags = write->header.flags;

		if (write->status == RPKV_FULL)
			store_relaxed(&writer->store->refused_as_full, true);
		if (flags & RECORD_INTERNAL || write->check != CHECK_NONE)
			continue;
		if (write->status != RPKV_OK)
			counter_add(&writer->refused[write->status], 1);
		else if (write->header.kind == RECORD_TOMBSTONE)
			counter_add(&writer->written[WRITE_DELETE], 1);
		else
			counter_add(
				&writer->written[flags & RECORD_APPEND ? WRITE_APPEND : WRITE_PUT],
				1);
	}
}

void commit_refuse(struct writer *writer, struct write *writes, size_t count, int status)
{
	refuse(writes, count, status);
	count_outcomes(writer, writes, count);
}

static struct commit_progress commit_groups(struct writer *writer, struct write *writes,
                                            size_t count, enum placement placement,
                                            bool reclaim_tried)
{
	struct store *store = writer->store;
	struct commit_progress progress = {0};

	while (progress.done < count && !progress.needs_budget) {
		struct write *next = writes + progress.done;
		const size_t left = count - progress.done;
		const uint32_t room =
			writer->segment == NULL ? 0 : segment_room(store, writer->segment);
		uint32_t needed;
		const size_t fitting = count_fitting(next, left, room, &needed);
		struct group group = {
			.writer = writer, .writes = next, .count = fitting, .placement = placement};
		size_t done = left;

		if (load_relaxed(&store->failure) != 0) {
			refuse(next, left, RPKV_READ_ONLY);
		} else if (writer->segment == NULL || fitting == 0) {
			progress.needs_room = needed;
			break;
		} else if ((done = commit_group(&group, reclaim_tried)) < fitting) {
			progress.needs_budget = true;
		} else if (placement != IN_MESSAGES && next[done - 1].status == RPKV_IO) {
			/* These have no stamps, so nothing behind them may get one. */
			refuse(next + done, left - done, RPKV_IO);
			done = left;
		}
		count_outcomes(writer, next, done);
		progress.done += done;
	}
	return progress;
}

/* Both are the same code. The compiler makes a copy for one write, in which the loops fall away. */
FLATTENED struct commit_progress commit(struct writer *writer, struct write *writes, size_t count,
                                        enum placement placement, bool reclaim_tried)
{
	if (count == 1 && placement == IN_MESSAGES)
		return commit_groups(writer, writes, 1, IN_MESSAGES, reclaim_tried);
	return commit_groups(writer, writes, count, placement, reclaim_tried);
}
