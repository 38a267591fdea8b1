/* From reply frames, which may come from a faulty server, to results and error texts. */
#ifndef CLIENT_REPLY_H
#define CLIENT_REPLY_H

#include "client/handle.h"

#define fail_malformed_reply()                                                                     \
	fail(RPKV_IO, "the server's reply is malformed; check that it is an rpkv server")

/* Returns the operation's status, and sets the error for a failure. `reply` may be NULL. */
int decode_result(const rpkv *db, const struct op *op, const uint8_t *reply, rpkv_result *result);

/* The same for one item frame. */
int decode_get(const uint8_t *frame, rpkv_result *result);

struct items {
	const uint8_t *next;
	const uint8_t *end;
};

int decode_listing(const uint8_t *reply, struct listing *listing, struct items *items);

/* Fails only for a malformed frame. The item has its own status. */
int decode_next_item(struct items *items, rpkv_item *item);

#endif
