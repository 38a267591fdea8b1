/* A group's clients: they make seeded calls through the storm, and tell the oracle. */
#ifndef TESTS_GROUPS_USERS_H
#define TESTS_GROUPS_USERS_H

#include "tests/groups/cluster.h"

/* They end soon after the cluster is calm. */
void users_start(void);

/* Once they have: one that expects every member to come into sync, and to serve all that was
 * written. */
void users_start_proof(void);

bool users_have_ended(void);

#endif
