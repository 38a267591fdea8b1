/* Two new network namespaces, near and far, and a wire between them that can be cut. */
#ifndef TESTS_LINEAR_NETWORK_H
#define TESTS_LINEAR_NETWORK_H

#include <stdbool.h>

#define NEAR_HOST "192.0.2.1"

/* Moves this process into the near one for good. False where the system does not permit that. */
bool network_make(void);

bool network_move_far(void);

enum loss {
	LOSE_REQUESTS, /* all packets from far to near */
	LOSE_REPLIES,  /* all from near to far */
};

/* No connection is told. */
bool network_cut(enum loss loss);
bool network_mend(void);

#endif
