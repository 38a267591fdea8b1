/* The first words with a Redis: logging in, choosing the database, and asking what else it has. */
#ifndef TOOLS_KVCLI_REDIS_GREETING_H
#define TOOLS_KVCLI_REDIS_GREETING_H

#include "tools/kvcli/redis/link.h"

/* Zeroed, it has nothing to say. */
struct redis_survey {
	uint64_t keys; /* in the chosen database; 0 if unknown */
	uint64_t other_databases;
	char first_others[200]; /* "3 (12 keys), 5 (1 key)" */
	bool is_cluster_node;
	bool is_cut_off_replica;
	bool was_refused;
};

int redis_greet(struct redis_link *link, struct redis_survey *survey);

/* One line on standard error for each reason why the load may not be all that the user wants. */
void redis_survey_say(const struct redis_survey *survey);

#endif
