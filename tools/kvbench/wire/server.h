/* The listener: a thread for each connection, so that its CPU time is that client's alone. */
#ifndef TOOLS_KVBENCH_WIRE_SERVER_H
#define TOOLS_KVBENCH_WIRE_SERVER_H

#include "tools/kvbench/wire/scratch.h"

struct wire_server_options {
	const char *address;
	const char *scratch;
	uint64_t scratch_bytes; /* 0: the default */
	const char *auth_file;
	bool no_auth;
	bool direct_write_to_pmem;
	enum rpkv_wait wait;
};

struct wire_server {
	struct wire_server_options options;
	struct listener *listener;
	struct wire_scratch scratch;
	atomic_bool stopping;
};

/* server.c: serves until SIGTERM or SIGINT. */
int wire_serve(const struct wire_server_options *options);

/* session.c: serves one client until it leaves or the server stops, and closes the link. */
void wire_session_run(struct wire_server *server, struct link *link);

#endif
