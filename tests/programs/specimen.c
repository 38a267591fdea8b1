/*
 * Makes a pool to keep with a release: every kind of record and of lease, left as by a crash.
 *
 *   specimen POOL whole|damaged >MANIFEST
 *
 * POOL must be on tmpfs. The manifest has a JSON line for each key that was acknowledged and not
 * removed. It comes from what was written, so it does not depend on how any build reads the pool.
 */
#include <inttypes.h>
#include <rpkv.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/log/segment.h"
#include "server/server.h"

#define YEAR_2200_MS UINT64_C(7258118400000)
#define FILLER_BYTES (200 * KIB)
#define NAME_BYTES 64

#define require(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))
/* A key in a folder, valid until the end of the block. */
#define KEY(folder, name) join((char[NAME_BYTES]){0}, folder, name)

static char large[RPKV_DEFAULT_MAX_VALUE];

static _Noreturn void give_up(const char *condition, int line)
{
	fprintf(stderr, "specimen.c:%d: not so: %s (last error: %s)\n", line, condition,
	        rpkv_errmsg());
	_exit(1);
}

static const char *join(char key[NAME_BYTES], const char *folder, const char *name)
{
	snprintf(key, NAME_BYTES, "%s/%s", folder, name);
	return key;
}

static void print_base64(const void *bytes, size_t length)
{
	static char text[2 * sizeof(large)];

	fputs(sodium_bin2base64(text, sizeof(text), bytes, length, sodium_base64_VARIANT_ORIGINAL),
	      stdout);
}

/* Version 0: recovery will choose it. */
static void list(rpkv_change change, uint64_t version)
{
	fputs("{\"key\":\"", stdout);
	print_base64(change.key, change.key_len);
	fputs("\",\"value\":\"", stdout);
	print_base64(change.value, change.value_len);
	printf("\",\"expires_at_ms\":%" PRIu64 ",\"version\":%" PRIu64 "}\n", change.expires_at_ms,
	       version);
}

static rpkv_change put_of(const char *key, const char *value)
{
	return (rpkv_change){
		.key = key, .key_len = strlen(key), .value = value, .value_len = strlen(value)};
}

static uint64_t apply(rpkv *db, rpkv_change change)
{
	uint64_t version = 0;

	require(rpkv_write(db, &change, 1, &version) == RPKV_OK);
	return version;
}

static void keep(rpkv *db, rpkv_change change)
{
	list(change, apply(db, change));
}

static void drop(rpkv *db, const char *key)
{
	require(rpkv_delete(db, key, strlen(key)) == RPKV_OK);
}

static void append(rpkv *db, rpkv_change change)
{
	require(rpkv_append(db, change.key, change.key_len, change.value, change.value_len) ==
	        RPKV_OK);
}

static void keep_appended(rpkv *db, rpkv_change change)
{
	append(db, change);
	list(change, 0);
}

static void write_conditions(rpkv *db, const char *folder)
{
	rpkv_change change = put_of(KEY(folder, "conditional"), "first");

	change.condition = RPKV_IF_ABSENT;
	apply(db, change);
	change.condition = RPKV_IF_PRESENT;
	change.version = apply(db, change);
	change.condition = RPKV_IF_VERSION;
	change.value = "third";
	keep(db, change);
	change.value = "stale";
	require(rpkv_write(db, &change, 1, NULL) == RPKV_CONFLICT);
}

static void write_history(rpkv *db, const char *folder)
{
	rpkv_change batch[] = {put_of(KEY(folder, "batch-1"), "one"),
	                       put_of(KEY(folder, "deleted-in-batch"), ""),
	                       put_of(KEY(folder, "batch-2"), "two")};
	rpkv_change expiring = put_of(KEY(folder, "expires"), "in 2200");
	rpkv_change expired = put_of(KEY(folder, "expired"), "at once");
	uint64_t version = 0;

	keep(db, put_of(KEY(folder, "empty"), ""));
	apply(db, put_of(KEY(folder, "overwritten"), "old"));
	keep(db, put_of(KEY(folder, "overwritten"), "new"));
	apply(db, put_of(KEY(folder, "deleted"), "old"));
	drop(db, KEY(folder, "deleted"));
	keep_appended(db, put_of(KEY(folder, "appended"), "entry"));

	apply(db, batch[1]);
	batch[1].kind = RPKV_DELETE;
	require(rpkv_write(db, batch, COUNT_OF(batch), &version) == RPKV_OK);
	list(batch[0], version);
	list(batch[2], version);

	expiring.expires_at_ms = YEAR_2200_MS;
	keep(db, expiring);
	apply(db, expired);
	expired.expires_at_ms = 1;
	apply(db, expired);
	write_conditions(db, folder);
}

/* Their segment stays nearly all live, so it is never cleaned, and later tombstones are needed. */
static void write_extremes(rpkv *db)
{
	keep(db, (rpkv_change){.key = "", .value = "of the empty key", .value_len = 16});
	keep(db, (rpkv_change){.key = "\0\xff\n", .key_len = 3, .value = "\xfe\0", .value_len = 2});
	keep(db, (rpkv_change){.key = large, .key_len = RPKV_MAX_KEY, .value = "", .value_len = 0});
	keep(db,
	     (rpkv_change){
		     .key = "largest", .key_len = 7, .value = large, .value_len = sizeof(large)});
	apply(db, put_of("deleted-long-ago", "old"));
	apply(db, put_of("damaged/tombstone", "old"));
}

/* Flips a bit of the newest copy of `text` in the segments. */
static void damage(const struct store *store, const char *text)
{
	uint8_t *newest = NULL;
	uint64_t serial = 0;

	for (uint32_t i = 0; i < store->segment_count; i++) {
		const struct segment *segment = &store->segments[i];
		uint8_t *found = memmem(segment->base, store->segment_bytes, text, strlen(text));

		if (found != NULL && segment->stored.serial >= serial) {
			newest = found;
			serial = segment->stored.serial;
		}
	}
	require(newest != NULL);
	*newest ^= 1;
}

static int put_filler(rpkv *db, int number, size_t length)
{
	return rpkv_put(db, &number, sizeof(number), large, length);
}

/* Fills the pool, so that the cleaner must take every segment that is mostly dead. */
static void churn(rpkv *db)
{
	int count = 0;

	while (put_filler(db, count, FILLER_BYTES) == RPKV_OK)
		count++;
	for (int i = 0; i < count; i += 2)
		require(put_filler(db, i, FILLER_BYTES) == RPKV_OK);
	for (int i = 0; i < count; i++)
		require(rpkv_delete(db, &i, sizeof(i)) == RPKV_OK);
}

static void write_cleaned_records(rpkv *db, const struct store *store, bool damaged)
{
	write_extremes(db);
	require(put_filler(db, 0, sizeof(large)) == RPKV_OK);
	write_history(db, "cleaned");
	drop(db, "deleted-long-ago");
	drop(db, "damaged/tombstone");
	if (damaged) {
		apply(db, put_of("damaged/key", "lost"));
		apply(db, put_of("damaged/value", "soon damaged"));
		damage(store, "damaged/tombstone");
		damage(store, "damaged/key");
		damage(store, "soon damaged");
	}
	churn(db);
}

static rpkv *connect_by(const rpkv_server *server, size_t listener, enum rpkv_method method,
                        const char *writer_name)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;

	options.method = method;
	options.writer_name = writer_name;
	require(rpkv_open(rpkv_server_address(server, listener), &options, &db) == RPKV_OK);
	return db;
}

struct census {
	unsigned kinds, flags, states, unsealed_states, pending_states;
	bool any_void, any_cold;
};

static void count_segment(const struct store *store, const struct segment *segment,
                          struct census *census)
{
	const unsigned state = 1U << segment->stored.state;
	struct record header;

	census->states |= state;
	census->any_cold |= segment->stored.cold;
	if (segment->tail > segment->stored.end)
		census->unsealed_states |= state;
	if (record_load(segment->base + segment->tail, segment_room(store, segment), &header) &&
	    record_awaits_stamp(&header))
		census->pending_states |= state;
	for (uint32_t i = 0; i < segment->count; i++) {
		memcpy(&header, segment->base + segment_entry(store, segment, i)->offset,
		       sizeof(header));
		census->kinds |= 1U << header.kind;
		census->flags |= header.flags;
		census->any_void |= (header.stamp & STAMP_VOID) != 0;
	}
}

static void require_every_kind(const struct store *store, bool damaged)
{
	const unsigned last_kind = damaged ? RECORD_LOST_TOMBSTONE : RECORD_TOMBSTONE;
	struct census census = {0};

	for (uint32_t i = 0; i < store->segment_count; i++)
		count_segment(store, &store->segments[i], &census);
	require(census.kinds == (2U << last_kind) - 2);
	require(census.flags == 2 * RECORD_INTERNAL - 1);
	require(census.states == (2U << SEGMENT_CLEANER_LEASE) - 1);
	require(census.any_void && census.any_cold);
	require(census.unsealed_states & 1U << SEGMENT_ENGINE_LEASE);
	require(census.pending_states & 1U << SEGMENT_CLIENT_LEASE);
	require(census.pending_states & 1U << SEGMENT_APPEND_LEASE);
}

static void *serve(void *server)
{
	rpkv_server_run(server);
	return NULL;
}

int main(int argc, char **argv)
{
	static const char *const listen[] = {"tcp://127.0.0.1:0", "shm://specimen.socket"};
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;
	rpkv_server *server = NULL;
	pthread_t thread;

	require(argc == 3);
	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)('a' + i % 23);
	options.pool = argv[1];
	options.create_size = RPKV_MIN_POOL_SIZE;
	options.listen = listen;
	options.listen_count = COUNT_OF(listen);
	require(rpkv_server_open(&options, &server) == RPKV_OK);
	require(pthread_create(&thread, NULL, serve, server) == 0);

	const bool damaged = strcmp(argv[2], "damaged") == 0;
	rpkv *by_messages = connect_by(server, 0, RPKV_METHOD_GPSPM, NULL);

	write_cleaned_records(by_messages, server->store, damaged);

	rpkv *putter = connect_by(server, 1, RPKV_METHOD_GPSPM, NULL);
	rpkv *appender = connect_by(server, 1, RPKV_METHOD_APM, "journal");

	keep(putter, put_of("leased/put", "by GPSPM"));
	write_history(appender, "leased");
	write_history(by_messages, "sent");
	rpkv_server_stop(server);
	pthread_join(thread, NULL);

	/* The tail: acknowledged appends that no engine has seen, and what must not come back. */
	keep_appended(appender, put_of("tail/first", "unstamped"));
	append(appender, put_of("tail/twice", "old"));
	keep_appended(appender, put_of("tail/twice", "new"));
	append(appender, put_of("tail/torn", "half written"));
	damage(server->store, "half written");
	require(rpkv_submit_put(putter, "tail/unanswered", 15, "v", 1, NULL, NULL) == RPKV_OK);
	require(rpkv_poll(putter, 0) == RPKV_OK);

	require_every_kind(server->store, damaged);
	unlink("specimen.socket");
	_exit(fflush(stdout) != 0);
}
