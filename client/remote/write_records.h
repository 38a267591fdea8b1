/* Writing an operation's records one-sided, from wherever their pieces lie. */
#ifndef CLIENT_REMOTE_WRITE_RECORDS_H
#define CLIENT_REMOTE_WRITE_RECORDS_H

#include "client/remote/remote.h"

struct write_target {
	struct link *link;
	struct window *window;
	uint32_t offset;
};

/* RPKV_AGAIN: the transport has taken only a part so far, and the same call must follow. */
int write_records(rpkv *db, const struct op *op, const struct write_target *target);

#endif
