#include "kv/session/term.h"

#include "kv/base/clock.h"
#include "kv/base/error.h"

static uint64_t open_term(const struct replicas *replicas)
{
	const uint64_t term = atomic_load(&replicas->term);

	return atomic_load(&replicas->is_open) ? term : 0;
}

static void set_term(struct session *session, uint64_t term)
{
	lock_acquire(&session->store->sessions_lock);
	session->sender.term = term;
	lock_release(&session->store->sessions_lock);
}

bool term_enter(struct session *session)
{
	const struct replicas *replicas = session->store->replicas;
	const uint64_t term = open_term(replicas);

	/* Outside the term it can at least ask about the group, and give the order to refound it.
	 */
	if (session->sender.term == 0 && atomic_load(&replicas->is_stuck))
		return false;
	if (term != session->sender.term)
		set_term(session, term);
	return term != 0;
}

bool term_is_ending(const struct session *session)
{
	return session->sender.term != 0 &&
	       session->sender.term != open_term(session->store->replicas);
}

int term_leave(struct session *session)
{
	set_term(session, 0);
	return term_send_on(session);
}

int term_send_on(struct session *session)
{
	const struct replicas *replicas = session->store->replicas;
	struct primary_place place = {0};

	replicas->calls->locate_primary(replicas->context, &place);
	session->was_sent_on = true;
	if (session->greeted && !(session->abilities & HELLO_FOLLOWS_PRIMARY))
		return fail(RPKV_IO, "this member is no longer the primary");
	return frame_append(&session->out, FRAME_MOVED, &place, sizeof(place));
}

int term_explain_backup(const struct session *session, int status)
{
	const struct replicas *replicas = session->store->replicas;
	struct primary_place place = {0};

	replicas->calls->locate_primary(replicas->context, &place);
	if (atomic_load(&replicas->is_stuck))
		return fail(status, "this primary has lost both a backup and etcd; bring one back");
	if (place.address[0] == '\0')
		return fail(status, "this member of a group is not its primary, and knows of none");
	return fail(status, "this member of a group is not its primary; that is at %s",
	            place.address);
}

enum answering term_answering(const struct session *session)
{
	struct replicas *replicas = session->store->replicas;

	if (session->sender.term == 0)
		return ANSWER_NOW;
	/* A second look follows the request for a wake-up, or a renewal between them would be
	 * missed. */
	for (int look = 0; look < 2; look++) {
		/* The lease first: it is this term's only if the term has not ended since. */
		const bool has_lease = clock_lease_ns() < atomic_load(&replicas->lease_until_ns);

		if (atomic_load(&replicas->term) != session->sender.term)
			return ANSWER_NEVER;
		if (has_lease)
			return ANSWER_NOW;
		atomic_store(&replicas->lease_is_awaited, true);
	}
	return ANSWER_LATER;
}

bool term_has_sessions(struct store *store)
{
	const struct session *session;
	bool any = false;

	lock_acquire(&store->sessions_lock);
	LIST_FOREACH (session, &store->sessions, entry)
		any |= session->sender.term != 0;
	lock_release(&store->sessions_lock);
	return any;
}

bool term_is_needed_for(const struct session *session, const uint8_t *frame)
{
	struct configure_request request = {0};

	switch (frame_at(frame).type) {
	case FRAME_CONFIGURE:
		if (frame_payload(frame, &request, sizeof(request)) &&
		    request.what == CONFIGURE_HISTORY)
			return true;
		return session->abilities & HELLO_SEEKS_PRIMARY;
	case FRAME_VIEW: /* which any member refuses, and which a handle may ask for as it opens */
	case FRAME_STATS:
	case FRAME_CHECK:
	case FRAME_CLIENTS:
	case FRAME_DISMISS:
		return session->abilities & HELLO_SEEKS_PRIMARY;
	default:
		return true;
	}
}
