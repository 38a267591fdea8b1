#include <stdarg.h>
#include <stdio.h>

#include "kv/base/text.h"
#include "server/server.h"

#define LINES_PER_SECOND 20

void server_log(rpkv_server *server, const char *format, ...)
{
	char text[ERROR_TEXT_BYTES + ADDRESS_TEXT_BYTES];
	char line[2 * sizeof(text)];
	const uint64_t second = clock_now_ns() / NS_PER_S;
	va_list arguments;

	if (server->options.log == NULL)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	lock_acquire(&server->log_lock);
	if (second != server->log_second)
		server->log_lines = 0;
	server->log_second = second;
	if (++server->log_lines <= LINES_PER_SECOND)
		server->options.log(
			server->options.log_context,
			server->log_lines < LINES_PER_SECOND
				? escape_bytes(text, strlen(text), line, sizeof(line))
				: "too much to log; the rest of this second is left out");
	lock_release(&server->log_lock);
}
