#include "tests/support/scale.h"

#include <stdio.h>
#include <stdlib.h>

#include "kv/base/parse.h"
#include "rpkv.h"

size_t scaled(size_t count)
{
	const char *text = getenv("RPKV_TEST_DIVISOR");
	uint64_t divisor = 1;

	if (text != NULL && (parse_count(text, &divisor) != RPKV_OK || divisor == 0)) {
		fprintf(stderr, "RPKV_TEST_DIVISOR is '%s'; set it to 1 or more\n", text);
		abort();
	}
	return count / divisor + (count % divisor != 0);
}
