/* Who a session's client is, what it may do, and showing it to others or ending it. */
#ifndef KV_SESSION_CLIENTS_H
#define KV_SESSION_CLIENTS_H

#include "kv/session/session.h"

#define SECRET_IS_WITHDRAWN "its secret was withdrawn"

/* Once a secret has let it in. A reader gives up all that its host offers for one-sided access. */
void client_admit(struct session *session, uint64_t secret_id, bool reads_only);

void client_set_name(struct session *session, const void *name, size_t length);

/* On its own thread, or under the sessions lock. */
rpkv_client client_describe(const struct session *session);

/* Appends an rpkv_client for each connection, oldest first. */
int clients_describe(struct store *store, struct buffer *out);

/* It runs under the sessions lock. */
typedef bool client_chooser(void *context, const struct session *session);

/* Returns how many it has chosen. Their hosts are woken, and end them. `reason` is static. */
size_t clients_dismiss(struct store *store, client_chooser *chooses, void *context,
                       const char *reason);

/* For its host: tells a dismissed handle that nothing more will be executed. False if it cannot. */
bool client_send_away(struct session *session);

/* For the files that hold requests' handlers. */
bool reader_may_send(const uint8_t *frame);
int reader_refuse(struct session *session, const uint8_t *frame);
int clients_serve(struct session *session, const uint8_t *frame);

/* Set the error first. The client may have called the range durable, so it is told why. */
int client_refuse_range(struct session *session);

#endif
