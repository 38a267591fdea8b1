/*
 * Requests that refer to the caller's memory, so that a large value is copied only once. They never
 * leave the process: an embedded session takes them as they are, and a remote handle sends the
 * bytes that they stand for.
 */
#ifndef KV_WIRE_REFERENCE_H
#define KV_WIRE_REFERENCE_H

#include "kv/format/record.h"
#include "kv/wire/message.h"

/* In a request's `status`. Only an embedded session heeds it. */
#define REQUEST_REFERS 1

/* In a write that refers, each value of at least this length stays where the caller has it. */
#define REFERRED_FROM_BYTES 2048

/*
 * Such a value's record is encoded with its middle left out: whole words up to the end of the key,
 * then the record's last word, then the address of what lies between. So all three pieces are
 * whole words, which is how the pool is written.
 */
struct pieces {
	const uint8_t *front;
	const uint8_t *middle; /* NULL: `front` is the whole record */
	uint32_t front_length;
	uint32_t middle_length;
};

#define LAST_WORD_BYTES 8

static inline bool value_is_referred(const struct record *header, bool refers)
{
	return refers && header->value_length >= REFERRED_FROM_BYTES;
}

static inline uint32_t record_front_length(const struct record *header)
{
	return (uint32_t)align_up(record_key_offset(header) + header->key_length, 8);
}

/* What the record takes of its request. */
static inline uint64_t record_encoded_size(const struct record *header, bool refers)
{
	if (!value_is_referred(header, refers))
		return record_size(header);
	return record_front_length(header) + LAST_WORD_BYTES + sizeof(const uint8_t *);
}

static inline struct pieces record_pieces(const struct record *header, const uint8_t *encoded,
                                          bool refers)
{
	struct pieces pieces = {.front = encoded, .front_length = (uint32_t)record_size(header)};

	if (value_is_referred(header, refers)) {
		pieces.middle_length =
			pieces.front_length - record_front_length(header) - LAST_WORD_BYTES;
		pieces.front_length = record_front_length(header);
		memcpy(&pieces.middle, encoded + pieces.front_length + LAST_WORD_BYTES,
		       sizeof(pieces.middle));
	}
	return pieces;
}

static inline const uint8_t *pieces_last_word(const struct pieces *pieces)
{
	return pieces->front + pieces->front_length;
}

/* Like record_build, for a value that is referred to. It writes record_encoded_size bytes. */
void record_build_referring(uint8_t *encoded, struct record *header, uint64_t expiry,
                            const void *key, const void *value);

/* A get frame whose value goes to `destination`. */
int frame_append_get_into(struct buffer *out, const void *key, size_t length,
                          struct destination destination);

/* Such a frame's destination, or one without bytes. */
static inline struct destination frame_destination(const uint8_t *get)
{
	struct destination destination = {0};

	if (frame_at(get).status == REQUEST_REFERS)
		memcpy(&destination, get + frame_at(get).length - sizeof(destination),
		       sizeof(destination));
	return destination;
}

#endif
