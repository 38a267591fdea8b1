/* A link's first failure, kept so that every later call can report the same cause. */
#ifndef TRANSPORT_FAILURE_H
#define TRANSPORT_FAILURE_H

#include <stdio.h>

#include "kv/base/error.h"

#define fail_malformed_key()                                                                       \
	fail(RPKV_INVALID,                                                                         \
	     "the server's region key is malformed; check that both sides run the same release")

#define fail_unreachable_buffer()                                                                  \
	fail(RPKV_UNSUPPORTED, "the RDMA device cannot reach this buffer; check that all of it "   \
	                       "is mapped, and take it from malloc or an anonymous mapping")

/* Zeroed, nothing has failed. */
struct failure {
	int status;
	char text[ERROR_TEXT_BYTES];
};

/* RPKV_OK, or the failure with the error set. */
static inline int failure_report(const struct failure *failure)
{
	return failure->status == RPKV_OK ? RPKV_OK : fail(failure->status, "%s", failure->text);
}

/* Keeps `status` and this thread's error unless there is an earlier failure; reports the first. */
static inline int failure_keep(struct failure *failure, int status)
{
	if (failure->status != RPKV_OK)
		return failure_report(failure);
	failure->status = status;
	snprintf(failure->text, sizeof(failure->text), "%s", rpkv_errmsg());
	return status;
}

#endif
