/*
 * Writers' names. Taking one writes a record in the engine's own key space, and that record's
 * version is what the holder shows when it reconnects. So a fence outlasts restarts.
 */
#ifndef KV_SESSION_NAME_H
#define KV_SESSION_NAME_H

#include "kv/session/session.h"

/*
 * With a stamp of 0, takes the name, fences its earlier holders and sets the stamp. Otherwise the
 * session is fenced unless the name is still its own. The caller holds the names lock.
 */
int name_claim(struct session *session, const uint8_t *name, size_t length, uint64_t *stamp);

#endif
