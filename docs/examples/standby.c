/*
 * A write-ahead log with a standby: standby ADDRESS NAME
 *
 * Run it twice, with two names. Each replays the log, follows it, and takes it over once it has
 * been silent for a second. Kill or stop the writer, and the other goes on, with no entry lost or
 * written twice. The writer trims the log as it goes.
 */
#include <poll.h>
#include <rpkv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENTRIES 500
#define KEPT_ENTRIES 100
#define PAUSE_MS 10
#define SILENCE_MS 1000
#define HISTORY_BYTES (8 << 20)
#define KEY_BYTES 32
#define PREFIX "journal/"

/* Padded, so that the keys' order is the entries' order. */
static size_t entry_key(int number, char key[KEY_BYTES])
{
	return (size_t)snprintf(key, KEY_BYTES, PREFIX "%09d", number);
}

static void apply(const void *key, size_t key_len, const void *entry, size_t length, int *next)
{
	char text[KEY_BYTES];

	snprintf(text, sizeof(text), "%.*s", (int)key_len, (const char *)key);

	const int number = (int)strtol(text + strlen(PREFIX), NULL, 10);

	if (number > *next) /* a real program would load its checkpoint here */
		printf("trimmed %d to %d\n", *next, number - 1);
	if (number >= *next) {
		printf("replayed %d %.*s\n", number, (int)length, (const char *)entry);
		*next = number + 1;
	}
}

/* All that the log holds from `next` on. */
static int replay(rpkv *db, int *next)
{
	char from[KEY_BYTES];
	const rpkv_range rest = {.prefix = PREFIX,
	                         .prefix_len = strlen(PREFIX),
	                         .from = from,
	                         .from_len = entry_key(*next, from)};
	rpkv_cursor *cursor = NULL;
	rpkv_item item;
	int status = rpkv_cursor_open_range(db, &rest, 0, &cursor);

	while (status == RPKV_OK && (status = rpkv_cursor_next(cursor, &item)) == RPKV_OK)
		apply(item.key, item.key_len, item.value, item.value_len, next);
	rpkv_cursor_close(cursor);
	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

/* RPKV_AGAIN once the log has been silent. */
static int follow(rpkv *db, int *next)
{
	rpkv_follower *follower = NULL;
	rpkv_event event;
	/* The follower first, so that no entry falls between the replay and it. */
	int status = rpkv_follow(db, PREFIX, strlen(PREFIX), RPKV_FROM_NOW, &follower);

	if (status == RPKV_OK)
		status = replay(db, next);
	while (status == RPKV_OK &&
	       (status = rpkv_follower_next(follower, SILENCE_MS, &event)) == RPKV_OK)
		if (!event.deleted)
			apply(event.key, event.key_len, event.value, event.value_len, next);
	rpkv_follower_close(follower);
	return status;
}

static int stand_by(const char *address, int *next)
{
	rpkv *db = NULL;
	int status = rpkv_open(address, NULL, &db);

	if (status == RPKV_OK)
		status = rpkv_keep_history(db, HISTORY_BYTES);
	while (status == RPKV_OK || status == RPKV_HISTORY_LOST)
		status = follow(db, next);
	rpkv_close(db);
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

/* The lowest keys go first, so a crash leaves the log longer, and never with a hole. */
static int trim(rpkv *db, int first_kept)
{
	char to[KEY_BYTES];
	const rpkv_range old = {.prefix = PREFIX,
	                        .prefix_len = strlen(PREFIX),
	                        .to = to,
	                        .to_len = entry_key(first_kept, to)};

	return rpkv_delete_range(db, &old, NULL);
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
		if (status == RPKV_OK && (next + 1) % KEPT_ENTRIES == 0)
			status = trim(db, next + 1 - KEPT_ENTRIES);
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

	int status = stand_by(argv[1], &next);

	if (status == RPKV_OK)
		status = lead(argv[1], argv[2], next);
	if (status != RPKV_OK)
		fprintf(stderr, "standby: %s\n", rpkv_errmsg());
	return status != RPKV_OK;
}
