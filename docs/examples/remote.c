/* Stores a value on a server, and reads it back: remote ADDRESS [AUTH_FILE] */
#include <rpkv.h>
#include <stdio.h>

static int greet(rpkv *db)
{
	const void *value;
	size_t length;
	int status = rpkv_put(db, "greeting", 8, "hello", 5);

	/* The connection broke under the put. The library never repeats one, but here that is safe.
	 */
	if (status == RPKV_UNKNOWN)
		status = rpkv_put(db, "greeting", 8, "hello", 5);
	if (status == RPKV_OK)
		status = rpkv_get(db, "greeting", 8, &value, &length);
	if (status == RPKV_OK)
		printf("%.*s\n", (int)length, (const char *)value);
	return status;
}

static int describe(rpkv *db)
{
	rpkv_store_stats stats;
	const int status = rpkv_stats(db, &stats, sizeof(stats));

	if (status == RPKV_OK)
		printf("that survives %s\n",
		       stats.survives_power_loss ? "loss of power" : "a crash");
	return status;
}

int main(int argc, char **argv)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;

	if (argc < 2 || argc > 3) {
		fputs("usage: remote ADDRESS [AUTH_FILE]\n", stderr);
		return 2;
	}
	options.auth_file = argv[2];
	options.timeout_ms = 5000;

	int status = rpkv_open(argv[1], &options, &db);

	if (status == RPKV_OK)
		status = greet(db);
	if (status == RPKV_OK)
		status = describe(db);
	if (status != RPKV_OK)
		fprintf(stderr, "remote: %s\n", rpkv_errmsg());
	rpkv_close(db);
	return status != RPKV_OK;
}
