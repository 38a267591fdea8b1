/* $BUILD/bin/kvserver as a child, for tests that pause, kill and restart it. */
#ifndef TESTS_SUPPORT_CHILD_SERVER_H
#define TESTS_SUPPORT_CHILD_SERVER_H

#include <stdbool.h>
#include <sys/types.h>

/* The caller fills in the first four fields and zeroes the rest. */
struct child_server {
	const char *pool;
	const char *listen;    /* may have port 0 */
	const char *auth_file; /* or NULL */
	bool direct_write_to_pmem;
	pid_t pid;         /* 0 while there is no process */
	char address[128]; /* where it listens, from its first start on */
};

/* Each returns once its effect is complete. On failure it prints why, and returns false. */

/* A later start listens at the first one's address, so that clients can reconnect. */
bool child_server_start(struct child_server *server);

/* By SIGSTOP. The kernel goes on accepting connections and bytes for it. */
bool child_server_pause(struct child_server *server);
bool child_server_resume(struct child_server *server);

/* By SIGTERM; it must exit cleanly. */
bool child_server_stop(struct child_server *server);

/* By SIGKILL, paused or not. Does nothing if there is no process, so a teardown may call it. */
bool child_server_kill(struct child_server *server);

/* A kill and a start. */
bool child_server_restart(struct child_server *server);

#endif
