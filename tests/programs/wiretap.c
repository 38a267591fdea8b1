/*
 * Relays one connection to a port on 127.0.0.1, and keeps its bytes in the files `sent` and
 * `received`. It prints its own port first. It fails if the auth file's key passed either way.
 *
 *   wiretap PORT AUTH_FILE
 */
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transport/auth/auth.h"

/* A piece of the key that is this long does not turn up by chance. */
#define TELLTALE_BYTES 8

struct direction {
	const char *file;
	size_t length;
	char bytes[1 << 20];
};

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "wiretap: %s\n", what);
		exit(EXIT_FAILURE);
	}
}

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
	                            .sin_port = htons(port),
	                            .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int accept_client(void)
{
	struct sockaddr_in address = loopback(0);
	socklen_t length = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	require(listener >= 0 && bind(listener, (struct sockaddr *)&address, length) == 0 &&
	                listen(listener, 1) == 0 &&
	                getsockname(listener, (struct sockaddr *)&address, &length) == 0,
	        "cannot listen");
	printf("%u\n", ntohs(address.sin_port));
	fflush(stdout);

	const int client = accept(listener, NULL, NULL);

	require(client >= 0, "cannot accept");
	close(listener);
	return client;
}

static int connect_to_server(const char *port)
{
	const struct sockaddr_in address = loopback((uint16_t)strtoul(port, NULL, 10));
	const int server = socket(AF_INET, SOCK_STREAM, 0);

	require(server >= 0 &&
	                connect(server, (const struct sockaddr *)&address, sizeof(address)) == 0,
	        "cannot connect");
	return server;
}

/* False once either end has closed. */
static bool relay(int from, int to, struct direction *direction)
{
	char *end = direction->bytes + direction->length;

	require(direction->length < sizeof(direction->bytes), "too much traffic");

	const ssize_t count = read(from, end, sizeof(direction->bytes) - direction->length);

	if (count <= 0)
		return false;
	direction->length += (size_t)count;
	return send(to, end, (size_t)count, MSG_NOSIGNAL) == count;
}

static void save_and_search(const struct direction *direction, const struct secret *secret)
{
	FILE *file = fopen(direction->file, "w");

	require(file != NULL &&
	                fwrite(direction->bytes, 1, direction->length, file) == direction->length &&
	                fclose(file) == 0,
	        "cannot save the traffic");
	for (size_t at = 0; at + TELLTALE_BYTES <= sizeof(secret->key); at++)
		require(!memmem(direction->bytes, direction->length, secret->key + at,
		                TELLTALE_BYTES),
		        "the key crossed the wire");
}

int main(int argc, char **argv)
{
	static struct direction sent, received;
	struct secret secret;

	require(argc == 3 && secret_load(argv[2], &secret) == RPKV_OK, "usage: PORT AUTH_FILE");
	sent.file = "sent";
	received.file = "received";

	const int client = accept_client(), server = connect_to_server(argv[1]);
	struct pollfd ends[] = {{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}};

	while (poll(ends, 2, -1) > 0 && (!ends[0].revents || relay(client, server, &sent)) &&
	       (!ends[1].revents || relay(server, client, &received))) {
	}
	save_and_search(&sent, &secret);
	save_and_search(&received, &secret);
	return EXIT_SUCCESS;
}
