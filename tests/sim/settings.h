/* Upgrading, growing and keeping history, and what each of them promises after a crash. */
#ifndef TESTS_SIM_SETTINGS_H
#define TESTS_SIM_SETTINGS_H

#include "tests/sim/peer.h"
#include "tests/sim/small_pool.h"

/* A pool of format 1 that leaves the end of its device for two more segments. */
void settings_make_old_pool(struct layout *layout);

/* Forgets what earlier histories were promised. */
void settings_reset(void);

/* One of the three, chosen by `choice`. It is promised only if `*crashed` is still false after it.
 */
void settings_change(struct store *store, uint32_t choice, const bool *crashed);

/* Follows the running store, and notes the changes that it has given out. */
void settings_note_changes(struct store *store);

/* For a recovered store. Returns whether it followed a history that had lost its front. */
bool settings_audit(struct store *store);

#endif
