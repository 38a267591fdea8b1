/* Gets take the path that was asked for, and stay right while the store changes under them. */
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/client/workers.h"
#include "tests/support/scale.h"

enum {
	READERS = 2,
	WATCHED_KEYS = 512,
	SHORTEST_VALUE = 16,
	LONGEST_VALUE = 1500,
	BALLAST_BYTES = 256 * 1024,
	MOST_STEPS = 20000,
	PATIENCE_MS = 60000,
};

/* A watched key's value is its generation, then bytes and a length that follow from that. */
static _Atomic uint64_t acknowledged[WATCHED_KEYS];
static atomic_size_t readers_at_work;
static atomic_bool reading_ends;
static _Atomic uint64_t one_sided_gets;

static bool offers_one_sided_gets(rpkv *db)
{
	if (!is_remote() || carries_only_messages() || stats_of(db).role != RPKV_ROLE_ALONE)
		return false;
	return has_scheme("shm://") || stats_of(db).medium != RPKV_MEDIUM_FILE;
}

static bool expects_one_sided_gets(void)
{
	return is_remote() && (store_options.reads == RPKV_READS_ONE_SIDED ||
	                       (store_options.reads == RPKV_READS_AUTO && has_scheme("shm://")));
}

static uint64_t seed_of(size_t number, uint64_t generation)
{
	return generation * WATCHED_KEYS + number;
}

static size_t length_of(uint64_t seed)
{
	return SHORTEST_VALUE + seeded_next(&seed) % (LONGEST_VALUE - SHORTEST_VALUE);
}

static int rewrite(rpkv *db, size_t number)
{
	const struct key key = numbered_key("watched", number);
	const uint64_t generation = acknowledged[number] + 1, seed = seed_of(number, generation);
	char value[LONGEST_VALUE];
	memcpy(value, &generation, sizeof(generation));
	seeded_fill(value + sizeof(generation), length_of(seed) - sizeof(generation), seed);
	const int status = rpkv_put(db, key.text, key.length, value, length_of(seed));
	if (status == RPKV_OK)
		acknowledged[number] = generation;
	return status;
}

/* RPKV_CORRUPT for a torn value. RPKV_CONFLICT for one older than was acknowledged or seen. */
static int read_watched(rpkv *db, size_t number, uint64_t *seen)
{
	const struct key key = numbered_key("watched", number);
	const uint64_t oldest = acknowledged[number];
	const void *value;
	size_t length;
	uint64_t generation;
	const int status = rpkv_get(db, key.text, key.length, &value, &length);
	if (status != RPKV_OK)
		return status;
	if (length < SHORTEST_VALUE)
		return RPKV_CORRUPT;
	memcpy(&generation, value, sizeof(generation));
	const uint64_t seed = seed_of(number, generation);
	if (length != length_of(seed) || !seeded_matches((const char *)value + sizeof(generation),
	                                                 length - sizeof(generation), seed))
		return RPKV_CORRUPT;
	if (generation < oldest || generation < *seen)
		return RPKV_CONFLICT;
	*seen = generation;
	return RPKV_OK;
}

/* Every other get is of key 0, which is rewritten most. */
static int read_until_told(rpkv *db, size_t reader)
{
	uint64_t seen[WATCHED_KEYS] = {0}, random = reader;
	int status = read_watched(db, 0, &seen[0]);
	readers_at_work++;
	for (size_t turn = 1; status == RPKV_OK && !reading_ends; turn++) {
		const size_t number = turn % 2 ? seeded_next(&random) % WATCHED_KEYS : 0;
		status = read_watched(db, number, &seen[number]);
		/* These gets never sleep, and the writer may have no core of its own. */
		if (turn % 256 == 0)
			sched_yield();
	}
	one_sided_gets += counters_of(db).one_sided_gets;
	return status;
}

/* The disturbance may not assert, because the readers must be told to end. */
static void read_beside(rpkv *db, int (*disturb)(rpkv *db))
{
	for (size_t number = 0; number < WATCHED_KEYS; number++)
		if (acknowledged[number] == 0)
			assert_ok(rewrite(db, number));
	readers_at_work = one_sided_gets = 0;
	reading_ends = false;
	start_workers(READERS, 1, read_until_told);
	for (int ms = 0; readers_at_work < READERS && ms < PATIENCE_MS; ms++)
		usleep(1000);
	const int status = disturb(db);
	reading_ends = true;
	join_workers();
	assert_ok(status);
	assert_int_equal(one_sided_gets > 0, expects_one_sided_gets());
}

static int overwrite(rpkv *db)
{
	int status = RPKV_OK;
	for (size_t step = 0; step < scaled(500) && status == RPKV_OK; step++)
		status = rewrite(db, step % 4 ? 0 : step);
	return status;
}

static void gets_are_right_beside_overwrites(void **state)
{
	read_beside(*state, overwrite);
}

/* Watched keys lie between the ballast, so the cleaner moves them and their places are reused. */
static int churn_until_cleaned(rpkv *db)
{
	rpkv_store_stats before, now;
	int status = rpkv_stats(db, &before, sizeof(before));
	for (size_t step = 0; step < MOST_STEPS && status == RPKV_OK; step++) {
		status = put_seeded(db, "watched ballast", BALLAST_BYTES, step);
		if (status == RPKV_OK)
			status = rewrite(db, step % WATCHED_KEYS);
		if (status == RPKV_OK)
			status = rpkv_stats(db, &now, sizeof(now));
		if (status == RPKV_OK && now.cleaned_bytes > before.cleaned_bytes &&
		    now.cleaned_segments >= before.cleaned_segments + 8)
			return delete_text(db, "watched ballast");
	}
	return status == RPKV_OK ? RPKV_TIMEOUT : status;
}

static void gets_are_right_beside_the_cleaner(void **state)
{
	read_beside(*state, churn_until_cleaned);
}

static int add_a_batch_of_keys(rpkv *db, size_t batch)
{
	static struct key keys[RPKV_MAX_BATCH];
	static rpkv_change changes[RPKV_MAX_BATCH];
	for (size_t i = 0; i < RPKV_MAX_BATCH; i++) {
		keys[i] = numbered_key("g", batch * RPKV_MAX_BATCH + i);
		changes[i] = put_change(keys[i].text, "");
	}
	return rpkv_write(db, changes, RPKV_MAX_BATCH, NULL);
}

/* The first shard to grow shows in table_bytes. With a quarter more keys, most have followed. */
static int grow_the_table(rpkv *db)
{
	rpkv_store_stats before = {0};
	int status = rpkv_stats(db, &before, sizeof(before));
	rpkv_store_stats now = before;
	size_t batches = 0;
	while (status == RPKV_OK && now.table_bytes == before.table_bytes) {
		status = add_a_batch_of_keys(db, batches++);
		if (status == RPKV_OK)
			status = rpkv_stats(db, &now, sizeof(now));
	}
	for (size_t more = 0; more <= batches / 4 && status == RPKV_OK; more++)
		status = add_a_batch_of_keys(db, batches + more);
	return status;
}

static void gets_are_right_beside_a_growing_table(void **state)
{
	rpkv *early = open_handle();
	assert_status(find_text(early, "g/0", ""), RPKV_NOT_FOUND);
	read_beside(*state, grow_the_table);

	/* A handle that knew the small table finds its way in the large one. */
	const uint64_t before = counters_of(early).one_sided_gets;
	for (size_t i = 0; i < 200; i++)
		assert_ok(find_text(early, numbered_key("g", i).text, ""));
	assert_int_equal(counters_of(early).one_sided_gets - before > 190,
	                 expects_one_sided_gets());
	rpkv_close(early);
}

static int open_reading(enum rpkv_reads reads, rpkv **db)
{
	rpkv_options options = store_options;
	options.reads = reads;
	return rpkv_open(store_address, &options, db);
}

static void get_sees_its_handles_appends_and_deletes(void **state)
{
	rpkv *db = *state;
	for (size_t round = 0; round < 20; round++) {
		assert_status(find_text(db, "own append", ""), RPKV_NOT_FOUND);
		assert_ok(append_seeded(db, "own append", 100, round));
		assert_ok(find_seeded(db, "own append", 100, round));
		assert_ok(append_seeded(db, "own append", 101, round));
		assert_ok(find_seeded(db, "own append", 101, round));
		assert_ok(find_seeded(db, "own append", 101, round));
		assert_ok(delete_text(db, "own append"));
	}
	assert_int_equal(counters_of(db).one_sided_gets >= 40, expects_one_sided_gets());
}

static void only_the_server_judges_a_key_that_expires(void **state)
{
	rpkv *db = *state;
	rpkv_change changes[] = {put_change("lasting", "v"), put_change("passing", "v")};
	changes[0].ttl_ms = 3600000;
	changes[1].ttl_ms = 1;
	assert_ok(rpkv_write(db, changes, COUNT_OF(changes), NULL));
	assert_ok(find_text(db, "lasting", "v"));
	assert_int_equal(counters_of(db).one_sided_gets, 0);
	usleep(20000);
	assert_status(find_text(db, "passing", "v"), RPKV_NOT_FOUND);
}

static void assert_gets_are_counted(rpkv *db, enum rpkv_reads reads)
{
	enum {
		GETS = 25,
	};
	rpkv *reader = NULL;
	const rpkv_store_stats before = stats_of(db);
	assert_ok(open_reading(reads, &reader));
	for (size_t i = 0; i < GETS; i++)
		assert_ok(find_text(reader, "counted", "v"));
	const rpkv_store_stats after = stats_of(reader);
	const rpkv_handle_counters paths = counters_of(reader);
	rpkv_close(reader);

	assert_int_equal(paths.one_sided_gets, reads == RPKV_READS_ONE_SIDED ? GETS : 0);
	assert_int_equal(paths.served_gets + paths.embedded_gets, GETS - paths.one_sided_gets);
	/* Handles that closed before may be heard of only now. */
	assert_true(after.one_sided_gets - before.one_sided_gets >= paths.one_sided_gets);
	if (is_remote())
		assert_int_equal(after.served_gets - before.served_gets, paths.served_gets);
}

static void either_kind_can_be_forced_and_is_counted(void **state)
{
	rpkv *db = *state, *refused = NULL;
	assert_ok(put_text(db, "counted", "v"));
	assert_gets_are_counted(db, RPKV_READS_SERVED);
	if (offers_one_sided_gets(db))
		assert_gets_are_counted(db, RPKV_READS_ONE_SIDED);
	else if (is_remote())
		assert_status(open_reading(RPKV_READS_ONE_SIDED, &refused), RPKV_UNSUPPORTED);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(either_kind_can_be_forced_and_is_counted),
	CLIENT_TEST(get_sees_its_handles_appends_and_deletes),
	CLIENT_TEST(only_the_server_judges_a_key_that_expires),
	CLIENT_TEST(gets_are_right_beside_overwrites),
	CLIENT_TEST(gets_are_right_beside_the_cleaner),
	CLIENT_TEST(gets_are_right_beside_a_growing_table),
};

const struct test_table read_tests = {"reads", tests, COUNT_OF(tests)};
