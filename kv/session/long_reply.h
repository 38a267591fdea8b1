/*
 * A reply that is larger than its session's room, and so is produced as its client reads it.
 *
 * Its records are found at one instant, and pinned. All are then checked, since a damaged one
 * changes the length that the reply begins with. Then they are copied out, a piece at a time.
 */
#ifndef KV_SESSION_LONG_REPLY_H
#define KV_SESSION_LONG_REPLY_H

#include "kv/session/session.h"

/* The memory that a reply of so many items holds. */
size_t long_reply_bytes_for(size_t items);

/* For the session's reply; 0 if it has none. */
size_t long_reply_bytes(const struct session *session);

/* `type` is FRAME_GET for one bare item, or FRAME_READ for a listing. */
int long_reply_open(struct session *session, enum frame_type type, size_t items);

/* Under the key's reading lock. `found` is NULL for a key that is absent. */
int long_reply_add(struct session *session, const struct found *found);

/* One step. It closes the reply at its end. After a failure the peer must be dropped. */
int long_reply_continue(struct session *session);

/* Does nothing if the session has none. */
void long_reply_close(struct session *session);

#endif
