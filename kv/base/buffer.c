#include "kv/base/buffer.h"

#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

#define FIRST_CAPACITY 4096

uint8_t *buffer_grow(struct buffer *buffer, size_t length)
{
	const size_t used = buffer_length(buffer);

	/* Slide only when that frees as much as it moves: the cost per byte stays constant. */
	if (buffer->head > 0 && buffer->head >= used) {
		memmove(buffer->memory, buffer_data(buffer), used);
		buffer->head = 0;
		buffer->tail = used;
	}
	if (buffer->capacity - buffer->tail <= length) {
		const size_t needed = align_up(buffer->tail + length + 1, FIRST_CAPACITY);
		const size_t capacity = max_u64(needed, buffer->capacity + buffer->capacity / 2);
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

void buffer_free(struct buffer *buffer)
{
	free(buffer->memory);
	*buffer = (struct buffer){0};
}
