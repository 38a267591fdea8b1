/* A queue of bytes that keeps its memory, so that steady traffic allocates nothing. */
#ifndef KV_BASE_BUFFER_H
#define KV_BASE_BUFFER_H

#include <stddef.h>
#include <stdint.h>

/* Zeroed, it is empty. Making room may move the bytes; consuming them never does. */
struct buffer {
	uint8_t *memory;
	size_t head;
	size_t tail;
	size_t capacity;
};

static inline uint8_t *buffer_data(const struct buffer *buffer)
{
	/* An empty one may have no memory, and C leaves even NULL + 0 undefined. */
	return buffer->head == 0 ? buffer->memory : buffer->memory + buffer->head;
}

static inline size_t buffer_length(const struct buffer *buffer)
{
	return buffer->tail - buffer->head;
}

uint8_t *buffer_grow(struct buffer *buffer, size_t length);

/* By how much buffer_reserve would raise the capacity. */
size_t buffer_growth(const struct buffer *buffer, size_t length);

/* Moves the bytes to the front of the memory. */
void buffer_compact(struct buffer *buffer);

/* Gives back the memory of one that is empty, or mostly so. It may move the bytes. */
void buffer_trim(struct buffer *buffer);

/* Room for `length` more bytes, or NULL with the error set. Add them with buffer_commit. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t length)
{
	if (buffer->capacity - buffer->tail > length)
		return buffer->memory + buffer->tail;
	return buffer_grow(buffer, length);
}

static inline void buffer_commit(struct buffer *buffer, size_t length)
{
	buffer->tail += length;
}

static inline uint8_t *buffer_extend(struct buffer *buffer, size_t length)
{
	uint8_t *room = buffer_reserve(buffer, length);

	if (room != NULL)
		buffer_commit(buffer, length);
	return room;
}

static inline void buffer_truncate(struct buffer *buffer, size_t length)
{
	buffer->tail = buffer->head + length;
}

static inline void buffer_consume(struct buffer *buffer, size_t length)
{
	buffer->head += length;
	if (buffer->head == buffer->tail)
		buffer->head = buffer->tail = 0;
}

static inline void buffer_clear(struct buffer *buffer)
{
	buffer->head = buffer->tail = 0;
}

int buffer_append(struct buffer *buffer, const void *bytes, size_t length);

/* Frees the memory and leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

#endif
