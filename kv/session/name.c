#include "kv/session/name.h"

#include "kv/base/error.h"
#include "kv/write/coverage.h"
#include "kv/write/writer.h"

static int fence_others(const struct session *session)
{
	struct session *other;

	lock_acquire(&session->store->sessions_lock);
	LIST_FOREACH (other, &session->store->sessions, entry)
		if (other != session && other->named && other->name_hash == session->name_hash)
			atomic_store(&other->sender.barred, RPKV_FENCED);
	lock_release(&session->store->sessions_lock);
	/* Whatever they were told is durable is visible once this returns. */
	leases_evict_barred(session->store);
	return coverage_end_orphans(session->store);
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
	if (!write_load(store, record, sizeof(record), &write) ||
	    (store->replicas != NULL && is_coverage_key(name, length)))
		return fail(RPKV_INVALID, "the writer's name is malformed");
	session->named = true;
	session->name_hash = write.key.hash;
	if (*stamp != 0) {
		if (*stamp != read_own_value(store, &write.key, &(uint8_t){0}, 0).stamp)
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
	return fence_others(session);
}
