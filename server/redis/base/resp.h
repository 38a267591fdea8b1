/* The Redis protocol's requests, and their words. It knows no commands. */
#ifndef SERVER_REDIS_BASE_RESP_H
#define SERVER_REDIS_BASE_RESP_H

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

/* A glance at a request that is whole, and not inline: its length, or 0. It is only a hint. */
size_t resp_peek(const uint8_t *bytes, size_t length, struct word first_words[2]);

static inline const struct word *resp_words(const struct resp_reader *reader, size_t *count)
{
	*count = buffer_length(&reader->words) / sizeof(struct word);
	return (const struct word *)buffer_data(&reader->words);
}

static inline void resp_reader_free(struct resp_reader *reader)
{
	buffer_free(&reader->words);
	buffer_free(&reader->unquoted);
}

/* Whatever its case. `name` is in lower case. */
bool word_is(struct word word, const char *name);

/* Redis's glob patterns: * ? [a-z] [^a] and a backslash. */
bool word_matches(struct word word, struct word pattern);

#endif
