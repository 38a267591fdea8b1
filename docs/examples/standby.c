/*
 * A write-ahead log with a standby: standby ADDRESS NAME
 *
 * Run it twice, with two names. Each replays the log, and takes it over once it has been silent for
 * a second. Kill or stop the writer, and the other goes on, with no entry lost or written twice.
 * Anyone may trim the log by deleting its oldest entries, but the newest must stay.
 */
#include <limits.h>
#include <poll.h>
#include <rpkv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENTRIES 500
#define PAUSE_MS 10
#define SILENCE_MS 1000
#define KEY_BYTES 32
#define PREFIX "journal/"

static size_t entry_key(int number, char key[KEY_BYTES])
{
	return (size_t)snprintf(key, KEY_BYTES, PREFIX "%d", number);
}

/* Stops at an absent entry, which is either the log's end or trimmed. */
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

/* The number of the oldest entry from `next` on, or INT_MAX. A snapshot misses no entry. */
static int find_oldest(rpkv *db, int next, int *oldest)
{
	rpkv_cursor *cursor = NULL;
	rpkv_item item;
	int status = rpkv_cursor_open(db, PREFIX, strlen(PREFIX),
	                              RPKV_CURSOR_SNAPSHOT | RPKV_CURSOR_KEYS_ONLY, &cursor);

	*oldest = INT_MAX;
	while (status == RPKV_OK && (status = rpkv_cursor_next(cursor, &item)) == RPKV_OK) {
		char key[KEY_BYTES];

		snprintf(key, KEY_BYTES, "%.*s", (int)item.key_len, (const char *)item.key);

		const int number = (int)strtol(key + strlen(PREFIX), NULL, 10);

		if (number >= next && number < *oldest && entry_key(number, key) == item.key_len &&
		    memcmp(key, item.key, item.key_len) == 0)
			*oldest = number;
	}
	rpkv_cursor_close(cursor);
	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

/* Replays to the true end. It walks the whole store, so it is not for every poll. */
static int catch_up(rpkv *db, int *next)
{
	int oldest;
	int status = find_oldest(db, *next, &oldest);

	while (status == RPKV_OK && oldest != INT_MAX) {
		if (oldest > *next) /* a real program would load its checkpoint here */
			printf("trimmed %d to %d\n", *next, oldest - 1);
		*next = oldest;
		status = replay(db, next);
		if (status == RPKV_OK)
			status = find_oldest(db, *next, &oldest);
	}
	return status;
}

static int follow(const char *address, int *next)
{
	rpkv *db = NULL;
	int status = rpkv_open(address, NULL, &db);

	for (int silent_ms = 0; status == RPKV_OK && silent_ms < SILENCE_MS;) {
		const int before = *next;

		poll(NULL, 0, PAUSE_MS);
		/* A follower that fell behind the trim hears nothing, even of a live writer. */
		status = silent_ms + PAUSE_MS < SILENCE_MS ? replay(db, next) : catch_up(db, next);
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
		status = catch_up(db, &next);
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
