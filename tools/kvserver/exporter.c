#include "tools/kvserver/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "tools/common/program.h"

#define METRICS_PATH "/metrics"
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"
/* So that scrapers cannot use up the descriptors of the store's clients. */
#define MOST_SCRAPERS 64U
#define IDLE_SECONDS 10U

static int parse_host_and_port(const char *text, struct address *address)
{
	char as_tcp[ADDRESS_TEXT_BYTES + sizeof("tcp://")];
	const char *colon = strrchr(text, ':');

	snprintf(as_tcp, sizeof(as_tcp), "tcp://%s", text);
	if (colon == NULL || strchr(colon, ']') != NULL || strlen(text) >= ADDRESS_TEXT_BYTES ||
	    parse_address(as_tcp, address) != RPKV_OK)
		return fail(RPKV_INVALID,
		            "--metrics: '%s' is not HOST:PORT; write it like 127.0.0.1:9204, "
		            "0.0.0.0:9204 or [::1]:9204",
		            shown(text));
	return RPKV_OK;
}

/* Returns the socket, or -1 with errno. */
static int listen_on(const struct addrinfo *choice)
{
	const int on = 1;
	const int fd = socket(choice->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 ||
	    (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	     bind(fd, choice->ai_addr, choice->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0))
		return fd;

	const int cause = errno;

	close(fd);
	errno = cause;
	return -1;
}

static int fail_to_listen(const char *text, int cause)
{
	if (cause == EADDRINUSE)
		return fail(
			RPKV_BUSY,
			"--metrics: %s is in use; stop what listens there, or choose another port",
			text);
	return fail(RPKV_IO,
	            "--metrics: cannot listen on %s: %s; choose an address that `ip address` "
	            "shows, and a port above 1023",
	            text, strerror(cause));
}

static int write_url(struct exporter *exporter, const char *host_and_port)
{
	struct sockaddr_storage bound;
	socklen_t length = sizeof(bound);
	char port[NI_MAXSERV];

	if (getsockname(exporter->fd, (struct sockaddr *)&bound, &length) != 0 ||
	    getnameinfo((struct sockaddr *)&bound, length, NULL, 0, port, sizeof(port),
	                NI_NUMERICSERV) != 0)
		return fail_errno("--metrics: cannot learn the port");
	snprintf(exporter->url, sizeof(exporter->url), "http://%.*s:%s" METRICS_PATH,
	         (int)(strrchr(host_and_port, ':') - host_and_port), host_and_port, port);
	return RPKV_OK;
}

int exporter_listen(struct exporter *exporter, const char *host_and_port)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *choices = NULL;
	struct address address = {0};
	char port[8];
	const int status = parse_host_and_port(host_and_port, &address);

	if (status != RPKV_OK)
		return status;
	snprintf(port, sizeof(port), "%u", address.port);

	int cause = getaddrinfo(address.host, port, &hints, &choices);

	if (cause != 0)
		return fail(RPKV_IO, "--metrics: cannot resolve %s: %s; give an IP address",
		            address.host, gai_strerror(cause));
	/* A name may lead with an address that this machine lacks, such as ::1 without IPv6. */
	for (const struct addrinfo *choice = choices;
	     choice != NULL && !exporter->listening && cause != EADDRINUSE;
	     choice = choice->ai_next) {
		exporter->fd = listen_on(choice);
		exporter->listening = exporter->fd >= 0;
		cause = errno;
	}
	freeaddrinfo(choices);
	return exporter->listening ? write_url(exporter, host_and_port)
	                           : fail_to_listen(host_and_port, cause);
}

/* Takes `text`, which is from malloc or NULL. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned code, char *text)
{
	struct MHD_Response *response =
		text == NULL ? NULL
			     : MHD_create_response_from_buffer(strlen(text), text,
	                                                       MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result = MHD_NO;

	free(text);
	if (response == NULL)
		return MHD_NO;
	if (MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
	                            code == MHD_HTTP_OK ? PROMETHEUS_TEXT : PLAIN_TEXT) ==
	            MHD_YES &&
	    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD") == MHD_YES)
		result = MHD_queue_response(connection, code, response);
	MHD_destroy_response(response);
	return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd fixes the signature. */
static enum MHD_Result answer(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_length, void **request_state)
{
	char *text = NULL;

	(void)version, (void)body, (void)body_length, (void)request_state;
	if (strcmp(path, METRICS_PATH) != 0)
		return reply(connection, MHD_HTTP_NOT_FOUND,
		             strdup("rpkv's metrics are at " METRICS_PATH "\n"));
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
		             strdup("metrics can only be read; use GET\n"));
	if (rpkv_server_metrics(server, &text) != RPKV_OK)
		return reply(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, strdup(rpkv_errmsg()));
	return reply(connection, MHD_HTTP_OK, text);
}
/* NOLINTEND(readability-non-const-parameter) */

int exporter_start(struct exporter *exporter, rpkv_server *server)
{
	if (!exporter->listening)
		return RPKV_OK;
	/* Also when it fails, libmicrohttpd may have closed the socket. */
	exporter->listening = false;
	exporter->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
		MHD_OPTION_LISTEN_SOCKET, exporter->fd, MHD_OPTION_CONNECTION_LIMIT, MOST_SCRAPERS,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (exporter->daemon == NULL)
		return fail(RPKV_IO, "--metrics: cannot start its thread; check the limits on "
		                     "memory, threads and descriptors");
	return RPKV_OK;
}

void exporter_stop(struct exporter *exporter)
{
	if (exporter->daemon != NULL)
		MHD_stop_daemon(exporter->daemon);
	if (exporter->listening)
		close(exporter->fd);
	*exporter = (struct exporter){0};
}
