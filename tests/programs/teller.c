/*
 * teller ADDRESS: moves money between the keys account:0 to account:7 by conditional batches, until
 * a file `stop` is there. It prints a line for each transfer, and checks the total at each reading.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/decimal.h"
#include "rpkv.h"
#include "tests/support/seeded.h"

enum {
	ACCOUNTS = 8,
	TOTAL = 8000,
};

static int transfer(rpkv *db, uint64_t *seed)
{
	char names[ACCOUNTS][16];
	rpkv_item items[ACCOUNTS] = {0};
	int64_t balances[ACCOUNTS] = {0};
	int64_t total = 0;

	for (int i = 0; i < ACCOUNTS; i++) {
		items[i].key = names[i];
		items[i].key_len = (size_t)snprintf(names[i], sizeof(names[i]), "account:%d", i);
	}

	const int status = rpkv_read(db, items, ACCOUNTS);

	if (status != RPKV_OK)
		return status;
	for (int i = 0; i < ACCOUNTS; i++) {
		if (!decimal_read(items[i].value, items[i].value_len, &balances[i]))
			return RPKV_CORRUPT;
		total += balances[i];
	}
	if (total != TOTAL)
		return RPKV_CORRUPT;

	const size_t first = seeded_next(seed) % ACCOUNTS;
	const size_t pair[] = {first, (first + 1 + seeded_next(seed) % (ACCOUNTS - 1)) % ACCOUNTS};
	uint8_t digits[2][DECIMAL_BYTES];
	rpkv_change changes[2];

	for (int i = 0; i < 2; i++)
		changes[i] =
			(rpkv_change){.condition = RPKV_IF_VERSION,
		                      .version = items[pair[i]].version,
		                      .key = names[pair[i]],
		                      .key_len = items[pair[i]].key_len,
		                      .value = digits[i],
		                      .value_len = decimal_write(
					      digits[i], balances[pair[i]] + (i == 0 ? 3 : -3))};
	return rpkv_write(db, changes, 2, NULL);
}

int main(int argc, char **argv)
{
	rpkv *db = NULL;
	uint64_t seed = 1;
	int status = argc == 2 ? rpkv_open(argv[1], NULL, &db) : RPKV_INVALID;

	while ((status == RPKV_OK || status == RPKV_CONFLICT || status == RPKV_UNKNOWN) &&
	       access("stop", F_OK) != 0) {
		status = transfer(db, &seed);
		if (status == RPKV_OK && (puts("moved") < 0 || fflush(stdout) != 0))
			status = RPKV_IO;
	}
	rpkv_close(db);
	if (access("stop", F_OK) == 0 && status != RPKV_CORRUPT)
		return 0;
	fprintf(stderr, "teller: %s; %s\n", rpkv_strerror(status),
	        status == RPKV_CORRUPT ? "the total is wrong" : rpkv_errmsg());
	return 1;
}
