/* What a client is told so that it can read the table and the pool by itself. */
#include "kv/base/error.h"
#include "kv/session/session.h"

#define MOST_SENT_SHARD_HEADS 16384

/* These are only what the client would otherwise read first, so they may be out of date. */
static int append_extras(const struct store *store, uint32_t segments, struct view_extras extras,
                         struct buffer *out)
{
	extras.shard_heads =
		(uint32_t)min_u64(UINT64_C(1) << store->table.shard_bits, MOST_SENT_SHARD_HEADS);

	int status = buffer_append(out, &extras, sizeof(extras));

	for (uint32_t i = 0; i < segments && status == RPKV_OK; i++)
		status = buffer_append(out, &(uint64_t){load_relaxed(&store->segments[i].nonce)},
		                       sizeof(uint64_t));
	for (uint32_t i = 0; i < extras.shard_heads && status == RPKV_OK; i++) {
		struct shard *shard = &store->table.shards[i];
		const struct shard_head head = {shard_version(shard), load_relaxed(&shard->buckets),
		                                0};

		status = buffer_append(out, &head, sizeof(head));
	}
	return status;
}

int session_serve_view(struct session *session)
{
	const struct store *store = session->store;
	const size_t start = buffer_length(&session->out);
	const struct superblock super = store_superblock(store);
	const uint32_t mapped_segments = session->sender.mapped_segments;
	struct view view = {.epoch = store->epoch,
	                    .shard_bits = store->table.shard_bits,
	                    .super = superblock_in_format(&super, RECORD_FORMAT)};
	struct view_extras extras = {0};

	if (session->host.show == NULL)
		return fail_malformed();
	if (mapped_segments != 0 && mapped_segments < store->segment_count)
		return frame_append_failure(
			&session->out, FRAME_VIEW,
			fail(RPKV_UNSUPPORTED, "the pool has grown; open the address again"));

	int status =
		session->host.show(session->host.access.context, &view,
	                           session->abilities & HELLO_TAKES_VIEW_EXTRAS ? &extras : NULL);

	if (status != RPKV_OK)
		return status == RPKV_AGAIN
		               ? session_stall(session, STALL_EXPOSURE)
		               : frame_append_failure(&session->out, FRAME_VIEW, status);
	session->has_view = true;
	status = frame_append(&session->out, FRAME_VIEW, &view, sizeof(view));
	if (status == RPKV_OK && extras.change_count_bits != 0)
		status = append_extras(store, superblock_all_segments(&super), extras,
		                       &session->out);
	if (status == RPKV_OK)
		frame_close(&session->out, start);
	else
		buffer_truncate(&session->out, start);
	return status;
}
