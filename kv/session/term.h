/*
 * Sessions of a group's member. One that greets the primary belongs to its term, and may be
 * answered only while that lasts. Any other may ask about this member, and is otherwise sent on.
 */
#ifndef KV_SESSION_TERM_H
#define KV_SESSION_TERM_H

#include "kv/session/session.h"

/* For a session that is owed nothing: joins the term that is open. False if none is. */
bool term_enter(struct session *session);

/* Whether its term takes no more requests. */
bool term_is_ending(const struct session *session);

/* For a session that is owed nothing, and whose term is ending. A failure drops its peer. */
int term_leave(struct session *session);

/* Tells the client where the primary is, and ignores all that it has sent or sends. */
int term_send_on(struct session *session);

/* Sets an error that says where the primary is, and returns `status`. */
int term_explain_backup(const struct session *session, int status);

enum answering {
	ANSWER_NOW,
	ANSWER_LATER, /* the lease has lapsed; its renewal or the term's end wakes every loop */
	ANSWER_NEVER,
};

/*
 * Asked just before replies are sent. If no other primary can exist by then, none did when they
 * were made. This one check covers reads, refusals and all else that ships nothing.
 */
enum answering term_answering(const struct session *session);

bool term_has_sessions(struct store *store);

/* Whether only the primary may serve this request. The rest are about the member itself. */
bool term_is_needed_for(const struct session *session, const uint8_t *frame);

#endif
