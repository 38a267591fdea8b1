/* What a listener's clients speak: the part of a connection between its bytes and its session. */
#ifndef SERVER_PROTOCOL_H
#define SERVER_PROTOCOL_H

#include "kv/base/parse.h"

struct connection;

struct protocol {
	size_t state_bytes; /* at the connection's `state` */
	/* The link admits everyone, so a client is unauthenticated until its session is greeted. */
	bool admits_by_greeting;
	/* A client may shut its side and still wait for the answers. */
	bool answers_after_hang_up;
	size_t request_copies; /* that are in memory while it is executed */

	/* Points the connection's `out` at the bytes to send. */
	void (*open)(struct connection *connection);
	/* Before the commit. Sets the connection's `executed`. */
	int (*execute)(struct connection *connection);
	/* After it: completes `out`, and sets `busy` and `closing`. */
	int (*collect)(struct connection *connection);
	/* In each turn of one that is dismissed, before its requests: lets no more of them run. */
	void (*send_away)(struct connection *connection);
	/* In their place: tells it that the server has no room for it, which rpkv_errmsg() says. */
	int (*turn_away)(struct connection *connection);
	/* The most that the request at the front of `in` can take. */
	size_t (*request_bytes)(const struct connection *connection);

	/* For one with memory of its own; else NULL. */
	size_t (*memory_bytes)(const struct connection *connection);
	void (*trim)(struct connection *connection);
	void (*close)(struct connection *connection);
};

const struct protocol *protocol_of(enum scheme scheme);

#endif
