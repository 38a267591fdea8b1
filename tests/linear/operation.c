#include "tests/linear/operation.h"

#include <inttypes.h>

void operation_print(const struct operation *operation, FILE *output)
{
	static const char *const outcomes[] = {"uncertain", "succeeded", "refused", "failed"};

	fprintf(output, "# %" PRIu64 "..%" PRIu64 " client %u %s (status %d):", operation->invoked,
	        operation->returned, operation->client, outcomes[operation->outcome],
	        operation->status);
	for (int key = 0; key < HISTORY_KEYS; key++) {
		const struct access *access = &operation->keys[key];

		if (access->action != UNTOUCHED)
			fprintf(output, " %c%s%" PRIu32, 'a' + key,
			        access->action == READ ? "==" : ":=", access->value);
		if (access->action == WRITE_IF_PRESENT)
			fprintf(output, " (if present)");
		if (access->action == WRITE_IF_HOLDS)
			fprintf(output, " (if %" PRIu32 ")", access->expected);
	}
	fputc('\n', output);
}
