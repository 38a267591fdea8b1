#include "kv/session/name.h"

#include "kv/base/error.h"
#include "kv/write/writer.h"

static uint64_t current_stamp(struct store *store, const struct key *key)
{
	struct shard *shard = table_shard(&store->table, key->hash);
	struct probe probe;
	struct found found;

	lock_acquire(&shard->lock);
	read_find(store, key, &probe, &found);
	lock_release(&shard->lock);
	return found.slot == 0 ? 0 : found.stamp & STAMP_SEQUENCE;
}

static void fence_others(const struct session *session)
{
	struct session *other;

	lock_acquire(&session->store->sessions_lock);
	LIST_FOREACH (other, &session->store->sessions, entry)
		if (other != session && other->named && other->name_hash == session->name_hash)
			atomic_store(&other->sender.barred, RPKV_FENCED);
	lock_release(&session->store->sessions_lock);
	/* Whatever they were told is durable is visible once this returns. */
	leases_evict_barred(session->store);
}

int name_claim(struct session *session, const uint8_t *name, size_t length, uint64_t *stamp)
{
	struct store *store = session->store;
	struct record header = {
		.key_length = (uint16_t)length, .kind = RECORD_VALUE, .flags = RECORD_INTERNAL};
	uint8_t record[sizeof(header) + MAX_WRITER_NAME + 1];
	struct write write = {0};
	uint32_t favourite = 0;

	record_build(record, &header, 0, name, NULL);
	if (!write_load(store, record, sizeof(record), &write))
		return fail(RPKV_INVALID, "the writer's name is malformed");
	session->named = true;
	session->name_hash = write.key.hash;
	if (*stamp != 0) {
		if (*stamp != current_stamp(store, &write.key))
			atomic_store(&session->sender.barred, RPKV_FENCED);
		return RPKV_OK;
	}
	/* A connection that its own handle has left behind must not fence the newer one. */
	write.sender = &session->sender;

	/* Durable first: a fence that a restart could undo would let both writers go on. */
	writer_commit(store, &favourite, &write, 1);
	if (write.status != RPKV_OK)
		return fail(write.status == RPKV_UNKNOWN ? RPKV_READ_ONLY : write.status,
		            "cannot record the writer's name (%s); "
		            "see kvcli stats, or open without a name",
		            rpkv_strerror(write.status));
	*stamp = write.header.stamp & STAMP_SEQUENCE;
	fence_others(session);
	return RPKV_OK;
}
