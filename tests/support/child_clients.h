/* Client processes that a test stops, resumes and kills together. They end with their parent. */
#ifndef TESTS_SUPPORT_CHILD_CLIENTS_H
#define TESTS_SUPPORT_CHILD_CLIENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define MOST_CHILD_CLIENTS 1000

/* Zeroed, it is empty. */
struct child_clients {
	pid_t pids[MOST_CHILD_CLIENTS];
	size_t count;
};

/* Returns a status, and may not assert. The child prints a failure. */
typedef int client_main(size_t number);

/* Zeroed memory that later children share, for as long as the program runs. Aborts without. */
void *shared_with_children(size_t bytes);

/* Have no handle open: a child would keep its connection and its locks alive. */
bool child_clients_start(struct child_clients *clients, size_t count, client_main *run);

/* False once one has ended. */
bool child_clients_are_alive(const struct child_clients *clients);

/* By SIGSTOP; returns once all have stopped. */
bool child_clients_pause(const struct child_clients *clients);
bool child_clients_resume(const struct child_clients *clients);

/* Waits for all to end. True if each returned RPKV_OK. */
bool child_clients_join(struct child_clients *clients);

/* One SIGKILL for all. Does nothing if there are none, so a teardown may call it. */
void child_clients_kill(struct child_clients *clients);

#endif
