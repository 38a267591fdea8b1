#include "tools/common/input.h"

#include <errno.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"
#include "tools/common/program.h"

#define CHUNK_BYTES (64 * KIB)

int input_read(int fd, const char *name, size_t limit, struct buffer *buffer)
{
	while (buffer_length(buffer) <= limit) {
		const size_t wanted = min_u64(CHUNK_BYTES, limit + 1 - buffer_length(buffer));
		uint8_t *room = buffer_reserve(buffer, wanted);

		if (room == NULL)
			return RPKV_IO;

		const ssize_t got = read(fd, room, wanted);

		if (got == 0)
			break;
		if (got > 0)
			buffer_commit(buffer, (size_t)got);
		else if (errno == EAGAIN)
			wait_for_descriptors(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
			                     NEVER);
		else if (errno != EINTR)
			return fail_errno("cannot read %s", shown(name));
	}
	return RPKV_OK;
}
