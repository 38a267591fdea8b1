/* An arbiter as bad as etcd may be: reads are stale, and swaps are lost, or land after their time.
 */
#ifndef TESTS_GROUPS_ARBITER_H
#define TESTS_GROUPS_ARBITER_H

#include "server/group/roster.h"

void simulated_arbiter_reset(void);
rpkv_arbiter simulated_arbiter;

/* Lets late swaps land, and lowers `*due_ns` to when the next does. */
void simulated_arbiter_step(uint64_t *due_ns);

/* From now on it is prompt and right. */
void simulated_arbiter_mend(void);

struct roster simulated_roster(void);

/* Whether this incarnation is listed, and will be whichever of the swaps under way land. */
bool stays_listed(const char *name, uint64_t incarnation);

#endif
