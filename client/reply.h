/* From reply frames, which may come from a faulty server, to results and error texts. */
#ifndef CLIENT_REPLY_H
#define CLIENT_REPLY_H

#include "client/handle.h"

#define fail_malformed_reply()                                                                     \
	fail(RPKV_IO, "the server's reply is malformed; check that it is an rpkv server")

/* The text at `offset` of a frame, which came from a peer and is kept to one line. */
const char *reply_text(const uint8_t *frame, size_t offset, char text[ERROR_TEXT_BYTES]);

/* The status of a reply that carries a text if it failed; sets the error to that. */
int reply_status(const uint8_t *frame);

/* Returns the operation's status, and sets the error for a failure. `reply` may be NULL. */
int decode_result(const rpkv *db, const struct op *op, const uint8_t *reply, rpkv_result *result);

/* The same for one item frame. Its value goes to the destination, if it is not there yet. */
int decode_get(const uint8_t *frame, struct destination destination, rpkv_result *result);

struct items {
	const uint8_t *next;
	const uint8_t *end;
};

int decode_listing(const uint8_t *reply, struct listing *listing, struct items *items);

/* How far a scan or a check has come, from 0 to 1. */
static inline double listing_fraction(const struct listing *listing)
{
	return listing->position >= listing->span
	               ? 1
	               : (double)listing->position / (double)listing->span;
}

/* Fails only for a malformed frame. The item has its own status. */
int decode_next_item(struct items *items, struct destination destination, rpkv_item *item);

#endif
