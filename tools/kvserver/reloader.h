/* A thread that takes SIGHUP, since reading files is no work for a signal handler. */
#ifndef TOOLS_KVSERVER_RELOADER_H
#define TOOLS_KVSERVER_RELOADER_H

#include <pthread.h>

#include "rpkv_server.h"

/* Zeroed, it can be stopped. */
struct reloader {
	rpkv_server *server; /* NULL unless it has started */
	pthread_t thread;
	_Atomic bool stops;
};

/* Before any thread starts. A signal that comes during recovery then waits for the server. */
void reloader_prepare(void);

int reloader_start(struct reloader *reloader, rpkv_server *server);
void reloader_stop(struct reloader *reloader);

#endif
