/* What lies below the real shm:// access: shared mappings, range locks and streaming stores. */
#ifndef TESTS_STACK_MAPPINGS_H
#define TESTS_STACK_MAPPINGS_H

#include "tests/stack/network.h"

/* Gives a new link the pool and the running server's table, as if it had mapped them. */
void mappings_hand_over(struct wire *wire);

/* A platform's is_client_locked. */
bool mappings_are_held(void *context, const void *address, size_t length);

/* The server has died: its clients go on seeing its table as it is now. */
void mappings_orphan_table(void);

void mappings_free(void);

#endif
