#include "kv/base/buffer.h"

#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

#define FIRST_CAPACITY 4096

/* A large buffer grows by no more, so that its capacity stays near what it holds. */
#define LARGEST_GROWTH (16 * MIB)

/* Only when that frees as much as it moves: the cost per byte stays constant. */
static bool is_worth_compacting(const struct buffer *buffer)
{
	return buffer->head >= buffer_length(buffer);
}

void buffer_compact(struct buffer *buffer)
{
	if (buffer->head == 0)
		return;
	memmove(buffer->memory, buffer_data(buffer), buffer_length(buffer));
	buffer->tail -= buffer->head;
	buffer->head = 0;
}

size_t buffer_growth(const struct buffer *buffer, size_t length)
{
	const size_t tail = is_worth_compacting(buffer) ? buffer_length(buffer) : buffer->tail;

	if (buffer->capacity - tail > length)
		return 0;
	return max_u64(align_up(tail + length + 1, FIRST_CAPACITY) - buffer->capacity,
	               min_u64(buffer->capacity / 2, LARGEST_GROWTH));
}

uint8_t *buffer_grow(struct buffer *buffer, size_t length)
{
	const size_t capacity = buffer->capacity + buffer_growth(buffer, length);

	if (is_worth_compacting(buffer))
		buffer_compact(buffer);
	if (capacity > buffer->capacity) {
		uint8_t *memory = realloc(buffer->memory, capacity);

		if (memory == NULL) {
			(void)fail_memory();
			return NULL;
		}
		buffer->memory = memory;
		buffer->capacity = capacity;
	}
	return buffer->memory + buffer->tail;
}

int buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
	uint8_t *room = buffer_extend(buffer, length);

	if (room == NULL)
		return RPKV_IO;
	copy_bytes(room, bytes, length);
	return RPKV_OK;
}

void buffer_trim(struct buffer *buffer)
{
	const size_t capacity = align_up(buffer_length(buffer) + 1, FIRST_CAPACITY);

	if (buffer_length(buffer) == 0) {
		buffer_free(buffer);
	} else if (capacity < buffer->capacity / 4) {
		buffer_compact(buffer);

		uint8_t *memory = realloc(buffer->memory, capacity);

		if (memory != NULL) {
			buffer->memory = memory;
			buffer->capacity = capacity;
		}
	}
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->memory);
	*buffer = (struct buffer){0};
}
