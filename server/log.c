/* Log lines, in which whatever came from outside is escaped. */
#include <stdarg.h>
#include <stdio.h>

#include "kv/base/text.h"
#include "server/server.h"

#define LINES_PER_SECOND 20
#define SHOWN_KEY_BYTES 200

__attribute__((format(printf, 3, 0))) static void log_line(rpkv_server *server, bool rare,
                                                           const char *format, va_list arguments)
{
	char text[ERROR_TEXT_BYTES + ADDRESS_TEXT_BYTES];
	char line[2 * sizeof(text)];
	const uint64_t second = clock_now_ns() / NS_PER_S;

	if (server->options.log == NULL)
		return;
	vsnprintf(text, sizeof(text), format, arguments);

	lock_acquire(&server->log_lock);
	if (second != server->log_second)
		server->log_lines = 0;
	server->log_second = second;
	if (rare || ++server->log_lines < LINES_PER_SECOND)
		server->options.log(server->options.log_context,
		                    escape_line(text, line, sizeof(line)));
	else if (server->log_lines == LINES_PER_SECOND)
		server->options.log(server->options.log_context,
		                    "too much to log; the rest of this second is left out");
	lock_release(&server->log_lock);
}

void server_log(rpkv_server *server, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(server, false, format, arguments);
	va_end(arguments);
}

void server_log_once(rpkv_server *server, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(server, true, format, arguments);
	va_end(arguments);
}

void server_log_refusal(rpkv_server *server, struct endpoint *endpoint, const char *peer,
                        const char *deed, int status)
{
	metrics_count_refusal(&endpoint->counts, status);
	if (peer[0] == '\0')
		server_log(server, "%s: %s a client: %s", endpoint->address, deed, rpkv_errmsg());
	else
		server_log(server, "%s: %s a client: %s (from %s)", endpoint->address, deed,
		           rpkv_errmsg(), peer);
}

void server_report_refusal(void *context, int status)
{
	const struct connection *connection = context;

	server_log_refusal(connection->loop->server, connection->endpoint,
	                   connection->session.card.peer, "refused", status);
}

void server_report_damage(void *context, const struct key *key)
{
	const struct connection *connection = context;
	rpkv_server *server = connection->loop->server;
	char shown[SHOWN_KEY_BYTES];

	atomic_fetch_add(&server->damaged_reads, 1);
	server_log(server,
	           "a get from %s met damage; run kvcli check, then set or delete the key: %s",
	           connection->session.card.peer,
	           escape_bytes(key->bytes, key->length, shown, sizeof(shown)));
}
