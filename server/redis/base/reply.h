/* Writing replies, in RESP2 or RESP3. After the first trouble the calls do nothing. */
#ifndef SERVER_REDIS_BASE_REPLY_H
#define SERVER_REDIS_BASE_REPLY_H

#include <stdbool.h>

#include "kv/base/buffer.h"

struct reply {
	struct buffer *out;
	size_t limit; /* of that buffer's length */
	bool is_resp3;
	bool is_too_long;
	bool lacks_memory;
	uint32_t errors; /* that it has been given */
};

static inline bool resp_is_sound(const struct reply *reply)
{
	return !reply->is_too_long && !reply->lacks_memory;
}

/* Bytes that are in the protocol's form already. */
void resp_raw(struct reply *reply, const void *bytes, size_t length);

/* A type's mark, a number and a line end. */
void resp_head(struct reply *reply, char mark, int64_t number);

/* A line end in the text becomes a blank, so that it stays one reply. */
void resp_line(struct reply *reply, char mark, const void *text, size_t length);

void resp_ok(struct reply *reply);
void resp_status(struct reply *reply, const char *text);
/* The text begins with the error's code. */
__attribute__((format(printf, 2, 3))) void resp_error(struct reply *reply, const char *format, ...);
void resp_integer(struct reply *reply, int64_t number);
void resp_bulk(struct reply *reply, const void *bytes, size_t length);
void resp_text(struct reply *reply, const char *text);
/* Text for people to read. */
void resp_verbatim(struct reply *reply, const void *text, size_t length);
void resp_nil(struct reply *reply);
void resp_nil_array(struct reply *reply);

/* The heads of these; the caller adds their members. */
void resp_array(struct reply *reply, size_t count);
void resp_set(struct reply *reply, size_t count);
void resp_map(struct reply *reply, size_t pairs);

/* For a count that is known only afterwards: puts a head in front of the members from `start` on.
 */
void resp_insert_head(struct reply *reply, size_t start, void (*head)(struct reply *, size_t),
                      size_t count);

/* For a store's status other than RPKV_OK. `cause` is the detail of a write's reply. */
void resp_failure(struct reply *reply, int status, int cause);

#endif
