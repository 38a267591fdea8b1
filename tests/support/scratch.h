/* A folder of a test's own, with a new pool of the smallest size and a place for a socket. */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <stdbool.h>

struct scratch {
	char folder[256];
	char pool[272];
	char shm_address[272];
};

/* In $TMPDIR, else /var/tmp. On failure these print why, and return false. */
bool scratch_on_disk(struct scratch *scratch);
bool scratch_on_tmpfs(struct scratch *scratch);

/* Whether /dev/shm is tmpfs, with room for a scratch pool. */
bool scratch_has_tmpfs(void);

/* Takes a zeroed one too. */
void scratch_remove(struct scratch *scratch);

#endif
