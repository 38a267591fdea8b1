#include "kv/session/clients.h"

#include <inttypes.h>

#include "kv/base/error.h"

static int show_nothing(void *context, struct view *view, struct view_extras *extras)
{
	(void)context, (void)view, (void)extras;
	return fail(RPKV_UNSUPPORTED, "a secret that may only read gets no access to the server's "
	                              "memory; use served reads");
}

void client_admit(struct session *session, uint64_t secret_id, bool reads_only)
{
	lock_acquire(&session->store->sessions_lock);
	session->card.is_admitted = true;
	session->card.secret_id = secret_id;
	session->card.reads_only = reads_only;
	lock_release(&session->store->sessions_lock);
	if (!reads_only)
		return;
	session->host.access.expose = NULL;
	session->host.show = show_nothing;
	session->host.apm_refusal = "this client's secret may only read";
}

void client_set_name(struct session *session, const void *name, size_t length)
{
	char *own = session->card.name;

	lock_acquire(&session->store->sessions_lock);
	memset(own, 0, RPKV_MAX_CLIENT_NAME);
	copy_bytes(own, name, min_u64(length, RPKV_MAX_CLIENT_NAME - 1));
	lock_release(&session->store->sessions_lock);
}

rpkv_client client_describe(const struct session *session)
{
	const struct client_card *card = &session->card;
	rpkv_client client = {.id = card->id,
	                      .age_ms = store_steady_ms(session->store) - card->opened_ms,
	                      .operations = (uint64_t)load_relaxed(&card->operations),
	                      .bytes_in = (uint64_t)load_relaxed(&card->bytes_in),
	                      .bytes_out = (uint64_t)load_relaxed(&card->bytes_out),
	                      .access = !card->is_admitted    ? RPKV_ACCESS_NONE
	                                : session->is_primary ? RPKV_ACCESS_MEMBER
	                                : card->reads_only    ? RPKV_ACCESS_READ
	                                                      : RPKV_ACCESS_WRITE,
	                      .speaks_redis = session->host.builds_records};

	memcpy(client.peer, card->peer, sizeof(client.peer));
	memcpy(client.name, card->name, sizeof(client.name));
	return client;
}

int clients_describe(struct store *store, struct buffer *out)
{
	const struct session *session;
	size_t bytes = 0;

	lock_acquire(&store->sessions_lock);
	LIST_FOREACH (session, &store->sessions, entry)
		bytes += session->host.embedded ? 0 : sizeof(rpkv_client);

	uint8_t *room = buffer_extend(out, bytes);

	/* The list has the newest first. */
	LIST_FOREACH (session, &store->sessions, entry) {
		if (room == NULL || session->host.embedded)
			continue;

		const rpkv_client client = client_describe(session);

		bytes -= sizeof(client);
		memcpy(room + bytes, &client, sizeof(client));
	}
	lock_release(&store->sessions_lock);
	return room != NULL ? RPKV_OK : RPKV_IO;
}

size_t clients_dismiss(struct store *store, client_chooser *chooses, void *context,
                       const char *reason)
{
	struct session *session;
	size_t count = 0;

	lock_acquire(&store->sessions_lock);
	LIST_FOREACH (session, &store->sessions, entry) {
		if (session->host.embedded || !chooses(context, session))
			continue;
		atomic_store(&session->card.dismissal, reason);
		session->sender.wake(&session->sender);
		count++;
	}
	lock_release(&store->sessions_lock);
	return count;
}

bool client_send_away(struct session *session)
{
	/* Not in the middle of a reply, nor to one that would not understand. */
	if (session->was_sent_on || session->long_reply != NULL)
		return true;
	session->was_sent_on = true;
	return session->abilities & HELLO_FOLLOWS_PRIMARY &&
	       frame_begin(&session->out,
	                   (struct frame){0, FRAME_MOVED, RPKV_OK, MOVED_DISMISSED}) != NULL;
}

int client_refuse_range(struct session *session)
{
	session->was_refused = session->was_sent_on = true;
	frame_append_failure(&session->out, FRAME_COMMIT, RPKV_INVALID);
	return RPKV_INVALID;
}

/* By a list of what is harmless, so that a new request is refused until it is put there. */
bool reader_may_send(const uint8_t *frame)
{
	struct hello hello = {0};
	struct group_request request = {0};

	switch (frame_at(frame).type) {
	case FRAME_HELLO:
		return !frame_payload(frame, &hello, sizeof(hello)) || hello.name_length == 0;
	case FRAME_GROUP:
		return frame_payload(frame, &request, sizeof(request)) &&
		       (request.order == GROUP_DESCRIBE || request.order == GROUP_ASK_PRIMARY);
	case FRAME_GET:
	case FRAME_READ:
	case FRAME_SCAN:
	case FRAME_RANGE:
	case FRAME_SNAPSHOT:
	case FRAME_FOLLOW:
	case FRAME_CHECK:
	case FRAME_STATS:
	case FRAME_SYNC:
	case FRAME_VIEW:
	case FRAME_TALLY:
	case FRAME_WHERE:
	case FRAME_CLIENTS:
		return true;
	default:
		return false;
	}
}

int reader_refuse(struct session *session, const uint8_t *frame)
{
	const enum frame_type type = frame_at(frame).type;

	if (type != FRAME_WRITE && type != FRAME_ADD)
		return frame_append_failure(&session->out, type, fail_reader());

	uint8_t *reply = buffer_extend(&session->out, WRITE_REPLY_BYTES);

	if (reply == NULL)
		return RPKV_IO;
	reply_to_write(reply, session->store, &(struct write){.status = RPKV_DENIED}, 0);
	return RPKV_OK;
}

static bool has_id(void *id, const struct session *session)
{
	return session->card.id == *(const uint64_t *)id;
}

int clients_serve(struct session *session, const uint8_t *frame)
{
	const size_t start = buffer_length(&session->out);
	const enum frame_type type = frame_at(frame).type;
	uint64_t id = 0;

	if (type == FRAME_DISMISS && !frame_payload(frame, &id, sizeof(id)))
		return fail_malformed();
	if (type == FRAME_DISMISS &&
	    clients_dismiss(session->store, has_id, &id, "another client asked for that") == 0)
		return frame_append_failure(
			&session->out, type,
			fail(RPKV_NOT_FOUND, "no client has the id %" PRIu64 "; see kvcli clients",
		             id));
	if (frame_append(&session->out, type, NULL, 0) != RPKV_OK ||
	    (type == FRAME_CLIENTS && clients_describe(session->store, &session->out) != RPKV_OK))
		return RPKV_IO;
	frame_close(&session->out, start);
	return RPKV_OK;
}
