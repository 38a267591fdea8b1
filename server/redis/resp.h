/* The Redis protocol's syntax (RESP2): requests in, replies out. It knows no commands. */
#ifndef SERVER_REDIS_RESP_H
#define SERVER_REDIS_RESP_H

#include "kv/base/buffer.h"
#include "kv/base/rpkv_base.h"

#define RESP_MOST_WORDS (1 + 2 * RPKV_MAX_BATCH)

struct word {
	const uint8_t *bytes;
	size_t length;
};

/* Zeroed but for `limit`, it is ready. */
struct resp_reader {
	size_t limit;           /* of one request's bytes */
	size_t announced_bytes; /* of an incomplete request, once its last word has begun; else 0 */
	struct buffer
		words; /* of the last request; they point into its bytes, or into `unquoted` */
	struct buffer unquoted;
	/* What is left of an oversized request, which is read past and never held. */
	bool skipping;
	uint64_t skipped_words;
	uint64_t skipped_bytes;
};

enum resp_outcome {
	RESP_INCOMPLETE,
	RESP_REQUEST, /* perhaps of no words */
	RESP_OVERSIZED,
	RESP_MALFORMED, /* the error says how; nothing behind it can be trusted */
};

/* Reads one request. Even an incomplete one may consume bytes. */
enum resp_outcome resp_read(struct resp_reader *reader, const uint8_t *bytes, size_t length,
                            size_t *consumed);

/* Whatever its case. `name` is in lower case. */
bool word_is(struct word word, const char *name);

/* Redis's glob patterns: * ? [a-z] [^a] and a backslash. */
bool word_matches(struct word word, struct word pattern);

/* Each appends a reply, or the head of one. They fail only for lack of memory. */
int resp_integer(struct buffer *out, int64_t number);
int resp_array(struct buffer *out, size_t count);
int resp_bulk(struct buffer *out, const void *bytes, size_t length);
/* The same in parts, around bytes that the caller appends. */
int resp_bulk_head(struct buffer *out, size_t length);
int resp_bulk_end(struct buffer *out);
int resp_text(struct buffer *out, const char *text);
int resp_nil(struct buffer *out);
/* `kind` is '+' or '-'. The text must be one line. */
int resp_line(struct buffer *out, char kind, const char *text);

#endif
