/* --metrics: a server's metrics over HTTP, from a thread of their own. */
#ifndef TOOLS_KVSERVER_EXPORTER_H
#define TOOLS_KVSERVER_EXPORTER_H

#include "kv/base/parse.h"
#include "rpkv_server.h"

/* Zeroed, it is off. */
struct exporter {
	bool listening; /* on `fd`, which the daemon has not taken yet */
	int fd;
	struct MHD_Daemon *daemon;
	char url[ADDRESS_TEXT_BYTES + 16]; /* with the real port */
};

/* Takes HOST:PORT. Callers wait in the socket's queue until exporter_start. */
int exporter_listen(struct exporter *exporter, const char *host_and_port);

/* Its thread inherits the caller's signal mask. */
int exporter_start(struct exporter *exporter, rpkv_server *server);

/* Before the server closes. */
void exporter_stop(struct exporter *exporter);

#endif
