/*
 * A write-ahead log with a standby: standby ADDRESS NAME
 *
 * Run it twice, with two names. Each replays the log, and takes it over once it has been silent for
 * a second. Kill or stop the writer, and the other goes on, with no entry lost or written twice.
 */
#include <poll.h>
#include <rpkv.h>
#include <stdio.h>
#include <string.h>

#define ENTRIES 500
#define PAUSE_MS 10
#define SILENCE_MS 1000
#define KEY_BYTES 32

static size_t entry_key(int number, char key[KEY_BYTES])
{
	return (size_t)snprintf(key, KEY_BYTES, "journal/%d", number);
}

/* The log has no holes, so the first absent entry is its end. */
static int replay(rpkv *db, int *next)
{
	for (;; ++*next) {
		char key[KEY_BYTES];
		const void *entry;
		size_t length;
		const int status = rpkv_get(db, key, entry_key(*next, key), &entry, &length);

		if (status != RPKV_OK)
			return status == RPKV_NOT_FOUND ? RPKV_OK : status;
		printf("replayed %d %.*s\n", *next, (int)length, (const char *)entry);
	}
}

static int follow(const char *address, int *next)
{
	rpkv *db = NULL;
	int status = rpkv_open(address, NULL, &db);

	for (int silent_ms = 0; status == RPKV_OK && silent_ms < SILENCE_MS;) {
		const int before = *next;

		poll(NULL, 0, PAUSE_MS);
		status = replay(db, next);
		silent_ms = *next > before ? 0 : silent_ms + PAUSE_MS;
	}
	rpkv_close(db);
	return status;
}

static int lead(const char *address, const char *name, int next)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;

	/* Taking the name fences the old writer, even one that was only slow. */
	options.writer_name = "journal";

	int status = rpkv_open(address, &options, &db);

	/* Only now is its last entry certain to be visible. */
	if (status == RPKV_OK)
		status = replay(db, &next);
	for (; status == RPKV_OK && next < ENTRIES; next++) {
		char key[KEY_BYTES];

		status = rpkv_append(db, key, entry_key(next, key), name, strlen(name));
		if (status == RPKV_OK)
			printf("logged %d %s\n", next, name); /* durable: now act on it */
		poll(NULL, 0, PAUSE_MS);
	}
	rpkv_close(db);
	return status;
}

int main(int argc, char **argv)
{
	int next = 0;

	if (argc != 3) {
		fputs("usage: standby ADDRESS NAME\n", stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);

	int status = follow(argv[1], &next);

	if (status == RPKV_OK)
		status = lead(argv[1], argv[2], next);
	if (status != RPKV_OK)
		fprintf(stderr, "standby: %s\n", rpkv_errmsg());
	return status != RPKV_OK;
}
