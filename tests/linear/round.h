/* One history: new clients work on new keys, a fault strikes, and the checker judges their logs. */
#ifndef TESTS_LINEAR_ROUND_H
#define TESTS_LINEAR_ROUND_H

#include <stddef.h>

#include "tests/support/child_server.h"

enum fault {
	KILL_CLIENTS,
	STOP_CLIENTS,
	KILL_SERVER,
	STOP_SERVER,
	KILL_STOPPED_SERVER,
	RESTART_BEHIND_STOPPED_CLIENTS,
	/* Only after network_make. */
	PARTITION_REQUESTS,
	PARTITION_REPLIES,
};

struct round_totals {
	size_t answered;
	size_t uncertain;
	size_t failed;
};

/* The server is running, before and after. It asserts, and adds to the totals. */
void play_round(struct child_server *server, enum fault fault, struct round_totals *totals);

/* Ends the clients of a round that failed. */
void abandon_round(void);

#endif
