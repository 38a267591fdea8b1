/* A server on a thread of the test's own process, where it meets the injected faults and clock. */
#ifndef TESTS_FAULTS_HOST_H
#define TESTS_FAULTS_HOST_H

#include <pthread.h>
#include <stdatomic.h>

#include "rpkv_server.h"

#define ANY_TCP_PORT "tcp://127.0.0.1:0"

struct host {
	rpkv_server *server; /* NULL while there is none */
	pthread_t thread;
	const char *awaited;   /* a part of a log line, or NULL; set before the start */
	atomic_uint sightings; /* of such lines */
};

/* Returns what rpkv_server_open does. */
int host_start(struct host *host, const char *pool, const char *listen);

/* Does nothing if there is no server. */
void host_stop(struct host *host);

#endif
