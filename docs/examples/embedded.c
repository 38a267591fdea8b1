/* Counts this program's runs in a pool of its own: embedded POOL */
#include <inttypes.h>
#include <rpkv.h>
#include <stdio.h>
#include <string.h>

/* Writes only if nobody else has written since the read. */
static int count_once(rpkv *db, uint64_t *runs)
{
	rpkv_item item = {.key = "runs", .key_len = 4};
	const int status = rpkv_read(db, &item, 1);

	if (status != RPKV_OK)
		return status;
	if (item.status == RPKV_CORRUPT)
		return item.status;
	*runs = 0;
	if (item.status == RPKV_OK && item.value_len == sizeof(*runs))
		memcpy(runs, item.value, sizeof(*runs));
	++*runs;

	const rpkv_change change = {
		.key = item.key,
		.key_len = item.key_len,
		.value = runs,
		.value_len = sizeof(*runs),
		.condition = RPKV_IF_VERSION,
		.version = item.version, /* 0 if the key is absent */
	};

	return rpkv_write(db, &change, 1, NULL);
}

int main(int argc, char **argv)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;
	uint64_t runs = 0;

	if (argc != 2) {
		fputs("usage: embedded POOL\n", stderr);
		return 2;
	}
	options.create = true;
	options.pool_size = RPKV_MIN_POOL_SIZE;

	int status = rpkv_open(argv[1], &options, &db);

	if (status == RPKV_OK) {
		do
			status = count_once(db, &runs);
		while (status == RPKV_CONFLICT);
	}
	if (status == RPKV_OK)
		printf("run %" PRIu64 "\n", runs);
	else
		fprintf(stderr, "embedded: %s\n", rpkv_errmsg());
	rpkv_close(db);
	return status != RPKV_OK;
}
