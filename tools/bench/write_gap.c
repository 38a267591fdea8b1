/*
 * write_gap ADDRESS: puts until standard input ends, and again if a put fails. It prints a line
 * after its first, and at the end the longest time between two that succeeded, in nanoseconds.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "rpkv.h"

int main(int argc, char **argv)
{
	static const char value[100];
	struct pollfd input = {.fd = 0, .events = POLLIN};
	rpkv *db = NULL;
	uint64_t longest_ns = 0;

	if (argc != 2 || rpkv_open(argv[1], NULL, &db) != RPKV_OK ||
	    rpkv_put(db, "gap", 3, value, sizeof(value)) != RPKV_OK) {
		fprintf(stderr, "write_gap ADDRESS: %s\n", rpkv_errmsg());
		return 1;
	}
	puts("ready writing");
	fflush(stdout);

	uint64_t last_ns = clock_now_ns();

	while (poll(&input, 1, 0) == 0) {
		const bool is_done = rpkv_put(db, "gap", 3, value, sizeof(value)) == RPKV_OK;
		const uint64_t now_ns = clock_now_ns();

		longest_ns = max_u64(longest_ns, now_ns - last_ns);
		if (is_done)
			last_ns = now_ns;
	}
	printf("%" PRIu64 "\n", longest_ns);
	rpkv_close(db);
	return 0;
}
