/* Apart from scratch.h, whose other users do not link cmocka. */
#ifndef TESTS_SUPPORT_NEED_TMPFS_H
#define TESTS_SUPPORT_NEED_TMPFS_H

#include "tests/support/scratch.h"

/* scratch_on_tmpfs within a cmocka test, which it skips where /dev/shm will not do. */
void need_tmpfs(struct scratch *scratch);

#endif
