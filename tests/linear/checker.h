/* Decides whether a history of a few keys is linearizable. */
#ifndef TESTS_LINEAR_CHECKER_H
#define TESTS_LINEAR_CHECKER_H

#include <stddef.h>

#include "tests/linear/operation.h"

enum judgement {
	LINEARIZABLE,
	NOT_LINEARIZABLE,
	UNDECIDED, /* too many orders, or over 64 operations in flight or uncertain at once */
};

/* Unless it is LINEARIZABLE, `*culprit` is the operation at which the search ended. */
enum judgement judge_history(const struct operation *operations, size_t count, size_t *culprit);

#endif
