/*
 * Makes a pool to keep with a release: every kind of record and of lease, left as by a crash.
 *
 *   specimen POOL whole|damaged|upgraded|member CHANGES >MANIFEST
 *
 * POOL must be on tmpfs. It is made here, but for `upgraded` it is a specimen of an older format,
 * whose manifest this one continues. The manifest has a JSON line for each key that was
 * acknowledged and not removed, and CHANGES has one for each change in the history. Both come from
 * what was written, so they do not depend on how any build reads the pool.
 */
#include <inttypes.h>
#include <rpkv.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kv/log/segment.h"
#include "kv/write/chain.h"
#include "server/server.h"

#define YEAR_2200_MS UINT64_C(7258118400000)
#define FILLER_BYTES (200 * KIB)
#define NAME_BYTES 64
#define GROWN_BYTES (96 * MIB)
#define HISTORY_BYTES (8 * MIB)
#define UNSTAMPED_LEASES 3
#define MOST_TRIES 2000

#define require(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))
/* A key in a folder, valid until the end of the block. */
#define KEY(folder, name) join((char[NAME_BYTES]){0}, folder, name)

static char large[RPKV_DEFAULT_MAX_VALUE];
static const char *changes_path;
static FILE *changes; /* NULL until the history begins */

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

static void print_base64(FILE *file, const void *bytes, size_t length)
{
	static char text[2 * sizeof(large)];

	fputs(sodium_bin2base64(text, sizeof(text), bytes, length, sodium_base64_VARIANT_ORIGINAL),
	      file);
}

/* Version 0: the writer is not told it, or recovery will choose it. */
static void begin_line(FILE *file, rpkv_change change, uint64_t version)
{
	fputs("{\"key\":\"", file);
	print_base64(file, change.key, change.key_len);
	fputs("\",\"value\":\"", file);
	print_base64(file, change.value, change.value_len);
	fprintf(file, "\",\"expires_at_ms\":%" PRIu64 ",\"version\":%" PRIu64, change.expires_at_ms,
	        version);
}

static void list(rpkv_change change, uint64_t version)
{
	begin_line(stdout, change, version);
	puts("}");
}

static void note_changes(const rpkv_change *batch, size_t count, uint64_t version)
{
	for (size_t i = 0; changes != NULL && i < count; i++) {
		begin_line(changes, batch[i], version);
		fprintf(changes, ",\"deleted\":%s,\"more\":%s}\n",
		        batch[i].kind == RPKV_DELETE ? "true" : "false",
		        i + 1 < count ? "true" : "false");
	}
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
	note_changes(&change, 1, version);
	return version;
}

static void keep(rpkv *db, rpkv_change change)
{
	list(change, apply(db, change));
}

static void drop(rpkv *db, const char *key)
{
	rpkv_change change = put_of(key, "");

	change.kind = RPKV_DELETE;
	require(rpkv_delete(db, key, strlen(key)) == RPKV_OK);
	note_changes(&change, 1, 0);
}

static void append_unnoted(rpkv *db, rpkv_change change)
{
	require(rpkv_append(db, change.key, change.key_len, change.value, change.value_len) ==
	        RPKV_OK);
}

static void append(rpkv *db, rpkv_change change)
{
	append_unnoted(db, change);
	note_changes(&change, 1, 0);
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

static void write_each_way(rpkv *db, const char *folder)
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
	note_changes(batch, COUNT_OF(batch), version);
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
	write_each_way(db, "cleaned");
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

static bool grown_part_holds(const struct store *store, const char *text)
{
	for (uint32_t i = store->layout.super.segment_count; i < store->segment_count; i++)
		if (memmem(store->segments[i].base, store->segments[i].tail, text, strlen(text)))
			return true;
	return false;
}

/* Fillers push the writer on until it is in the grown part. */
static void write_grown_part(rpkv *db, const struct store *store)
{
	int count = 0;

	require(rpkv_grow(db, GROWN_BYTES) == RPKV_OK);
	while (!grown_part_holds(store, "grown/probe")) {
		require(put_filler(db, count++, FILLER_BYTES) == RPKV_OK);
		apply(db, put_of("grown/probe", ""));
	}
	drop(db, "grown/probe");
	write_each_way(db, "grown");
	keep(db, put_of("grown/last", "behind the first size"));
	for (int i = 0; i < count; i++)
		require(rpkv_delete(db, &i, sizeof(i)) == RPKV_OK);
}

/* The changes are those behind this key's version. */
static void begin_changes(rpkv *db)
{
	keep(db, put_of("history/begins", "here"));
	changes = fopen(changes_path, "w");
	require(changes != NULL);
}

/* Each number gives another value. */
static rpkv_change link_of(size_t number)
{
	rpkv_change change = put_of("chain/overwritten", "");

	change.value = large;
	change.value_len = FILLER_BYTES + number;
	return change;
}

/* Whether taking a chain's segments by their numbers, up or down, would take them out of order. */
static bool has_shuffled_chain(const struct store *store)
{
	for (uint32_t i = 0; i < store->chain_count; i++) {
		const struct lease *leases = store->chains[i].leases;

		if (store->chains[i].offered == MOST_CHAINED_LEASES &&
		    (leases[0].segment < leases[1].segment) !=
		            (leases[1].segment < leases[2].segment))
			return true;
	}
	return false;
}

/* Only a busy writer is given leases ahead. The second sync brings it the last offer. */
static void earn_chain(rpkv *appender, const struct store *store)
{
	for (int tries = 0; !has_shuffled_chain(store); tries++) {
		require(tries < MOST_TRIES);
		append(appender, link_of(0));
		require(rpkv_sync(appender) == RPKV_OK);
		usleep(10000);
		require(rpkv_sync(appender) == RPKV_OK);
	}
}

static bool awaits_stamp(const struct store *store, const struct segment *segment)
{
	struct record header;

	return record_load(segment->base + segment->tail, segment_room(store, segment), &header) &&
	       record_awaits_stamp(&header);
}

static unsigned unstamped_leases(const struct store *store)
{
	unsigned count = 0;

	for (uint32_t i = 0; i < store->segment_count; i++)
		count += store->segments[i].stored.state == SEGMENT_APPEND_LEASE &&
		         awaits_stamp(store, &store->segments[i]);
	return count;
}

/* One key in several leases: only the order of their nonces gives its last value. */
static void write_along_chain(rpkv *appender, const struct store *store)
{
	size_t number = 0;

	append(appender, put_of("chain/overwritten", "first"));
	while (unstamped_leases(store) < UNSTAMPED_LEASES)
		append(appender, link_of(++number));
	keep_appended(appender, put_of("chain/overwritten", "last"));
	require(has_shuffled_chain(store));
}

static rpkv *connect_to(const char *address, enum rpkv_method method, const char *writer_name)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;

	options.method = method;
	options.writer_name = writer_name;
	require(rpkv_open(address, &options, &db) == RPKV_OK);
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
	if (awaits_stamp(store, segment))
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

static void make_lone_pool(const char *pool, bool damaged, bool upgraded)
{
	static const char *const listen[] = {"tcp://127.0.0.1:0", "shm://specimen.socket"};
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;
	rpkv_server *server = NULL;
	pthread_t thread;

	options.pool = pool;
	options.create_size = upgraded ? 0 : RPKV_MIN_POOL_SIZE;
	options.listen = listen;
	options.listen_count = COUNT_OF(listen);
	require(rpkv_server_open(&options, &server) == RPKV_OK);
	require(pthread_create(&thread, NULL, serve, server) == 0);

	const struct store *store = server->store;
	rpkv *by_messages = connect_to(rpkv_server_address(server, 0), RPKV_METHOD_GPSPM, NULL);

	if (upgraded)
		require(store->format < FORMAT_VERSION && rpkv_upgrade(by_messages) == RPKV_OK);
	else
		write_cleaned_records(by_messages, store, damaged);
	write_grown_part(by_messages, store);

	rpkv *putter = connect_to(listen[1], RPKV_METHOD_GPSPM, NULL);
	rpkv *appender = connect_to(listen[1], RPKV_METHOD_APM, "journal");

	earn_chain(appender, store);
	require(rpkv_keep_history(by_messages, HISTORY_BYTES) == RPKV_OK);
	begin_changes(by_messages);
	/* An older specimen has the plain names already. */
	keep(putter, put_of(upgraded ? "leased-later/put" : "leased/put", "by GPSPM"));
	write_each_way(appender, upgraded ? "leased-later" : "leased");
	write_each_way(by_messages, upgraded ? "sent-later" : "sent");
	rpkv_server_stop(server);
	pthread_join(thread, NULL);

	/* The tail: acknowledged appends that no engine has seen, and what must not come back. */
	write_along_chain(appender, store);
	if (!upgraded) {
		keep_appended(appender, put_of("tail/first", "unstamped"));
		append(appender, put_of("tail/twice", "old"));
		keep_appended(appender, put_of("tail/twice", "new"));
		append_unnoted(appender, put_of("tail/torn", "half written"));
		damage(store, "half written");
		require(rpkv_submit_put(putter, "tail/unanswered", 15, "v", 1, NULL, NULL) ==
		        RPKV_OK);
		require(rpkv_poll(putter, 0) == RPKV_OK);
		require_every_kind(store, damaged);
	}
	require(grown_part_holds(store, "behind the first size"));
	unlink("specimen.socket");
}

/* In memory that the members share. */
struct shared_value {
	atomic_flag busy;
	rpkv_group_value value;
};

static int arbitrate(void *context, const rpkv_group_value *wanted, rpkv_group_value *current)
{
	struct shared_value *shared = context;

	while (atomic_flag_test_and_set(&shared->busy))
		usleep(100);

	const bool conflicts = wanted != NULL && wanted->revision != shared->value.revision;

	if (wanted != NULL && !conflicts) {
		shared->value = *wanted;
		shared->value.revision++;
	}
	*current = shared->value;
	atomic_flag_clear(&shared->busy);
	return conflicts ? RPKV_CONFLICT : RPKV_OK;
}

/* Members need a socket's whole path. It is valid until the next call. */
static const char *address_of(const char *member)
{
	static char address[RPKV_MAX_ADDRESS];
	char folder[RPKV_MAX_ADDRESS / 2];

	require(getcwd(folder, sizeof(folder)) != NULL);
	snprintf(address, sizeof(address), "shm://%s/%s.socket", folder, member);
	return address;
}

/* A process of its own, since a member that stops in order ends its witnesses. */
static pid_t start_member(const char *pool, const char *name, struct shared_value *shared)
{
	const char *address = address_of(name);
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;
	rpkv_server *server = NULL;
	const pid_t child = fork();

	require(child >= 0);
	if (child > 0)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	options.pool = pool;
	options.create_size = RPKV_MIN_POOL_SIZE;
	options.listen = &address;
	options.listen_count = 1;
	options.group = "specimen";
	options.member = name;
	options.bootstrap = strcmp(name, "primary") == 0;
	options.arbiter = arbitrate;
	options.arbiter_context = shared;
	require(rpkv_server_open(&options, &server) == RPKV_OK);
	_exit(rpkv_server_run(server));
}

static uint32_t copies_of(rpkv *db)
{
	rpkv_store_stats stats;

	require(rpkv_stats(db, &stats, sizeof(stats)) == RPKV_OK);
	return stats.copies;
}

static uint64_t ring_appends_of(const rpkv *db)
{
	rpkv_handle_counters counters;

	rpkv_counters(db, &counters, sizeof(counters));
	return counters.apm_appends;
}

/* A backup's pool, whose ring has gone round, and has appends on both sides of its coverage. */
static void make_member_pool(const char *pool)
{
	struct shared_value *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
	                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(shared != MAP_FAILED);

	const pid_t members[] = {start_member("primary.pool", "primary", shared),
	                         start_member(pool, "backup", shared)};
	rpkv *db = connect_to(address_of("primary"), RPKV_METHOD_APM, NULL);

	for (int tries = 0; copies_of(db) < COUNT_OF(members); tries++) {
		require(tries < MOST_TRIES);
		usleep(10000);
	}
	for (int tries = 0; ring_appends_of(db) * FILLER_BYTES < 2 * MIB; tries++) {
		require(tries < MOST_TRIES);
		append(db, link_of(0));
	}
	drop(db, "chain/overwritten");
	begin_changes(db);
	write_each_way(db, "shipped");
	append(db, put_of("ring/covered", "must not be replayed"));
	keep(db, put_of("ring/covered", "put later"));
	for (size_t i = 0; i < COUNT_OF(members); i++)
		require(kill(members[i], SIGSTOP) == 0 && waitpid(members[i], NULL, WUNTRACED) > 0);

	keep_appended(db, put_of("ring/first", "only in the rings"));
	append(db, put_of("ring/twice", "old"));
	keep_appended(db, put_of("ring/twice", "new"));
	for (size_t i = 0; i < COUNT_OF(members); i++)
		require(kill(members[i], SIGKILL) == 0 && waitpid(members[i], NULL, 0) > 0);
}

int main(int argc, char **argv)
{
	require(argc == 4);
	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)('a' + i % 23);
	changes_path = argv[3];
	if (strcmp(argv[2], "member") == 0)
		make_member_pool(argv[1]);
	else
		make_lone_pool(argv[1], strcmp(argv[2], "damaged") == 0,
		               strcmp(argv[2], "upgraded") == 0);
	_exit(fflush(NULL) != 0);
}
