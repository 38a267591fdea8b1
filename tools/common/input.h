/* Reading input that may have no end. */
#ifndef TOOLS_COMMON_INPUT_H
#define TOOLS_COMMON_INPUT_H

#include "kv/base/buffer.h"

/*
 * Adds to `buffer` until the input ends or the buffer holds limit + 1 bytes, which tells the
 * caller that there is too much. `name` is for messages.
 */
int input_read(int fd, const char *name, size_t limit, struct buffer *buffer);

#endif
