/* Log lines, in which whatever came from outside is escaped. */
#include <stdarg.h>
#include <stdio.h>

#include "kv/base/text.h"
#include "server/server.h"

#define LINES_PER_SECOND 20
#define SHOWN_KEY_BYTES 200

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
				? escape_line(text, line, sizeof(line))
				: "too much to log; the rest of this second is left out");
	lock_release(&server->log_lock);
}

void server_report_damage(void *context, const struct key *key)
{
	rpkv_server *server = ((struct connection *)context)->loop->server;
	char shown[SHOWN_KEY_BYTES];

	atomic_fetch_add(&server->damaged_reads, 1);
	server_log(server, "a get met damage; run kvcli check, then set or delete the key: %s",
	           escape_bytes(key->bytes, key->length, shown, sizeof(shown)));
}
