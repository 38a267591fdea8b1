#include "tests/groups/users.h"

#include <inttypes.h>

#include "kv/base/bytes.h"
#include "tests/sim/small_pool.h"
#include "tests/sim/verdict.h"
#include "tests/stack/oracle.h"
#include "tests/support/seeded.h"

#define USERS (MACHINES - FIRST_USER_MACHINE)
#define DEPTH 4
#define LARGEST_BATCH 3
#define EXPIRING_KEYS 4
#define FILLER_KEYS 120
#define PATIENT_MS 10000

struct call {
	struct user *user;
	uint32_t id;
	bool appends;
};

struct user {
	struct process process;
	uint8_t name;
	uint32_t handle;
	rpkv *db;
	bool must_succeed;
	bool is_fenced;
	bool owns_keys; /* those of its name, among the oracle's */
	uint32_t last_append;
	uint32_t calls_per_put; /* the others append */
	struct call calls[DEPTH];
};

static struct user users[USERS];
static uint32_t handles;

static int note(struct user *user, int status)
{
	coverage.answered += status <= RPKV_CONFLICT;
	coverage.unknown += status == RPKV_UNKNOWN;
	coverage.refused_as_full += status == RPKV_FULL;
	coverage.trace += simulated_ns + (uint64_t)status;
	coverage.trace = seeded_next(&coverage.trace);
	user->is_fenced |= status == RPKV_FENCED;
	expect(status != RPKV_CORRUPT && status != RPKV_INVALID && status != RPKV_WRONG_STORE &&
	               status != RPKV_UNSUPPORTED &&
	               (!user->must_succeed || status <= RPKV_CONFLICT),
	       "a call failed with %s: %s", rpkv_strerror(status), rpkv_errmsg());
	return status;
}

static void rest(uint64_t longest_ms)
{
	thread_sleep(simulated_ns + roll(longest_ms * NS_PER_MS), NULL, NULL);
}

/* Makes the appends to these keys visible that had been acknowledged by the time of `floors`. */
static void publish(const struct floors *floors, uint32_t first_key, uint32_t keys)
{
	for (uint32_t key = first_key; key < first_key + keys; key++)
		oracle_publish(floors->of[key]);
}

static void publish_own(const struct user *user)
{
	const struct floors floors = oracle_durable();

	if (user->owns_keys)
		publish(&floors, user->name * KEYS_PER_NAME, KEYS_PER_NAME);
}

static void sync_all(struct user *user)
{
	const struct floors floors = oracle_durable();

	if (note(user, rpkv_sync(user->db)) != RPKV_OK)
		return;
	user->last_append = 0;
	publish(&floors, 0, KEYS);
}

static void close_handle(struct user *user)
{
	rpkv_handle_counters counters = {0};

	if (user->db != NULL)
		rpkv_counters(user->db, &counters, sizeof(counters));
	coverage.witnessed += counters.apm_appends;
	rpkv_close(user->db);
}

/* Some know only one member, and so stay with a primary that the others have left. */
static bool open_handle(struct user *user, const char *writer_name)
{
	const char *all =
		cluster_size() == 2 ? "tcp://m:2,tcp://m:1" : "tcp://m:3,tcp://m:1,tcp://m:2";
	const char *address =
		!user->must_succeed && one_in(3) ? member_addresses[roll(cluster_size())] : all;
	rpkv_options options = RPKV_OPTIONS_INIT;

	options.writer_name = writer_name;
	options.wait = RPKV_WAIT_SLEEP;
	options.queue_depth = DEPTH;
	options.timeout_ms = user->must_succeed ? PATIENT_MS : 30U << roll(5);
	user->handle = ++handles;
	user->is_fenced = false;
	user->last_append = 0;
	user->calls_per_put = 1U << roll(5);
	if (one_in(4))
		options.method =
			cluster.has_disks || one_in(3) ? RPKV_METHOD_GPSPM : RPKV_METHOD_APM;
	if (note(user, rpkv_open(address, &options, &user->db)) != RPKV_OK)
		return false;
	publish_own(user);
	return true;
}

static void finish_write(void *context, const rpkv_result *result)
{
	const struct call *call = context;

	note(call->user, result->status);
	oracle_answer(call->id, result);
	expect(result->status != RPKV_OK ||
	               cluster_count_copies(result->version) >= cluster.min_copies,
	       "write %u was acknowledged with too few copies", call->id);
	if (result->status == RPKV_OK && !call->appends)
		publish_own(call->user);
}

static void submit_write(struct user *user, struct call *call)
{
	const bool appends = !one_in(user->calls_per_put);
	const uint32_t count = !appends && one_in(3) ? 1 + roll(LARGEST_BATCH) : 1;
	const uint32_t first = roll(KEYS);
	struct deed deeds[LARGEST_BATCH];
	rpkv_change changes[LARGEST_BATCH] = {0};
	uint8_t values[LARGEST_BATCH][SMALL_MAX_VALUE / LARGEST_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		deeds[i] = (struct deed){
			.handle = user->handle,
			.key = (uint8_t)(user->name * KEYS_PER_NAME + (first + i) % KEYS_PER_NAME),
			.appends = appends,
			.append_before = appends ? user->last_append : 0};
		deeds[i].length = 4 + roll(sizeof(values[i]) - 5);
		deeds[i].deletes = !appends && one_in(5);
	}
	if (!appends && one_in(3) && oracle_last_versioned(deeds[0].key, &changes[0].version) != 0)
		changes[0].condition = RPKV_IF_VERSION;
	*call = (struct call){user, oracle_submit(deeds, count), appends};
	if (appends)
		user->last_append = call->id;
	for (uint32_t i = 0; i < count; i++) {
		oracle_fill_value(call->id + i, values[i]);
		changes[i].kind = deeds[i].deletes ? RPKV_DELETE : RPKV_PUT;
		changes[i].key = &deeds[i].key;
		changes[i].key_len = 1;
		changes[i].value = values[i];
		changes[i].value_len = deeds[i].deletes ? 0 : deeds[i].length;
	}

	const int status =
		appends ? rpkv_submit_append(user->db, &deeds[0].key, 1, values[0], deeds[0].length,
	                                     finish_write, call)
			: rpkv_submit_write(user->db, changes, count, finish_write, call);

	if (status != RPKV_OK)
		finish_write(call, &(rpkv_result){.status = status});
}

static void write_some(struct user *user)
{
	for (uint32_t i = 0, count = 1 + roll(DEPTH); i < count; i++)
		submit_write(user, &user->calls[i]);
	while (rpkv_pending(user->db) > 0)
		rpkv_poll(user->db, -1);
	if (one_in(8))
		sync_all(user);
}

static void read_all(struct user *user)
{
	struct vantage vantage = oracle_vantage(user->handle);
	const struct floors durable = oracle_durable();
	uint8_t keys[KEYS];
	rpkv_item items[KEYS];
	struct sighting seen[KEYS];

	for (uint8_t key = 0; key < KEYS; key++) {
		if (user->owns_keys && key / KEYS_PER_NAME == user->name)
			vantage.floors.of[key] = durable.of[key];
		keys[key] = key;
		items[key] = (rpkv_item){.key = &keys[key], .key_len = 1};
	}
	if (note(user, rpkv_read(user->db, items, (size_t)KEYS)) != RPKV_OK)
		return;
	for (uint8_t key = 0; key < KEYS; key++)
		seen[key] = oracle_identify(
			key, &(rpkv_result){items[key].status, items[key].version, items[key].value,
		                            items[key].value_len, 0});
	oracle_judge_read(&vantage, seen, (size_t)KEYS);
}

static void write_or_read(struct user *user)
{
	if (one_in(4))
		read_all(user);
	else
		write_some(user);
}

static void run_handles(struct user *user, const char *name, void (*act)(struct user *user),
                        uint64_t longest_rest_ms)
{
	while (!cluster.is_calm && !verdict_failed()) {
		const bool is_open = open_handle(user, name);

		while (is_open && !cluster.is_calm && !verdict_failed() && !user->is_fenced &&
		       !one_in(200)) {
			act(user);
			rest(longest_rest_ms);
		}
		close_handle(user);
		rest(20);
	}
}

static const char *writer_name_of(const struct user *user)
{
	return (const char *const[NAMES]){"first", "second", "third"}[user->name];
}

static void *run_writer(void *argument)
{
	struct user *user = argument;

	user->owns_keys = true;
	run_handles(user, writer_name_of(user), write_or_read, 4U << roll(5));
	return NULL;
}

static void sync_or_read(struct user *user)
{
	if (one_in(4))
		sync_all(user);
	read_all(user);
}

static void *run_reader(void *user)
{
	run_handles(user, NULL, sync_or_read, 20);
	return NULL;
}

/* For each of its keys: the last value that was acknowledged, and the last that was seen to be
 * gone. */
static struct {
	uint64_t next;
	uint64_t acknowledged[EXPIRING_KEYS];
	uint64_t gone[EXPIRING_KEYS];
} expiring;

static void watch_expiry(struct user *user)
{
	const uint32_t number = roll(EXPIRING_KEYS);
	const char key[] = {'e', (char)number};
	const void *value = NULL;
	size_t length = 0;
	uint64_t seen = 0;

	if (expiring.gone[number] == expiring.acknowledged[number] && one_in(6)) {
		seen = ++expiring.next;

		const rpkv_change change = {.key = key,
		                            .key_len = sizeof(key),
		                            .value = &seen,
		                            .value_len = sizeof(seen),
		                            .ttl_ms = 1 + roll(100)};

		if (note(user, rpkv_write(user->db, &change, 1, NULL)) == RPKV_OK)
			expiring.acknowledged[number] = seen;
		return;
	}

	const int status = note(user, rpkv_get(user->db, key, sizeof(key), &value, &length));

	if (status == RPKV_NOT_FOUND) {
		coverage.expiries += expiring.gone[number] < expiring.acknowledged[number];
		expiring.gone[number] = expiring.acknowledged[number];
	} else if (status == RPKV_OK) {
		memcpy(&seen, value, sizeof(seen));
		expect(seen > expiring.gone[number],
		       "value %" PRIu64 " came back after it had expired", seen);
	}
}

static void *run_expiry_watcher(void *user)
{
	run_handles(user, "expiring", watch_expiry, 16);
	return NULL;
}

static void fill(struct user *user)
{
	static const uint8_t value[SMALL_MAX_VALUE];
	const char key[] = {'f', (char)roll(FILLER_KEYS)};

	/* Appends through a witness cannot be refused, so the members must stop them in time. */
	if (user->calls_per_put >= 8)
		note(user, rpkv_append(user->db, key, sizeof(key), value, sizeof(value)));
	else
		note(user, one_in(8) ? rpkv_delete(user->db, key, sizeof(key))
		                     : rpkv_put(user->db, key, sizeof(key), value,
		                                roll(SMALL_MAX_VALUE)));
}

static void *run_filler(void *user)
{
	run_handles(user, "filler", fill, 4);
	return NULL;
}

static void switch_over(struct user *user)
{
	rest(1000);
	if (!cluster.is_calm)
		note(user, rpkv_group_promote(user->db, member_names[roll(cluster_size())]));
}

static void *run_operator(void *user)
{
	run_handles(user, NULL, switch_over, 1);
	return NULL;
}

static void start(size_t number, void *(*run)(void *user))
{
	users[number] = (struct user){
		.process = {.machine = (uint32_t)(FIRST_USER_MACHINE + number), .rate = RATE_SCALE},
		.name = (uint8_t)(number % NAMES)};
	thread_spawn(&users[number].process, run, &users[number]);
}

void users_start(void)
{
	memset(users, 0, sizeof(users));
	memset(&expiring, 0, sizeof(expiring));
	handles = 0;
	for (size_t i = 0; i < NAMES; i++)
		start(i, run_writer);
	start(NAMES, run_reader);
	start(NAMES + 1, run_reader);
	start(NAMES + 2, run_expiry_watcher);
	if (cluster.sizes_differ)
		start(NAMES + 3, run_filler);
	if (one_in(2))
		start(NAMES + 4, run_operator);
}

static bool all_are_in_sync(struct user *user)
{
	rpkv_group_info group;
	uint32_t count = 0;

	if (note(user, rpkv_group(user->db, &group, sizeof(group))) != RPKV_OK ||
	    group.members[0].role != RPKV_ROLE_PRIMARY)
		return false;
	for (size_t i = 0; i < group.member_count; i++)
		count += group.members[i].role == RPKV_ROLE_IN_SYNC;
	return count + 1 == cluster_size();
}

static void await_sync(struct user *user)
{
	const uint64_t deadline_ns = simulated_ns + PATIENT_MS * NS_PER_MS;

	while (!all_are_in_sync(user) &&
	       expect(simulated_ns < deadline_ns, "the members never come into sync") &&
	       !verdict_failed())
		rest(50);
}

/* While the primary can commit, everyone sees an append within 100 ms. */
static void read_after_a_while(const struct user *writer)
{
	struct user reader = {.must_succeed = true};

	thread_sleep(simulated_ns + 100 * NS_PER_MS, NULL, NULL);
	publish_own(writer);
	if (open_handle(&reader, NULL))
		read_all(&reader);
	rpkv_close(reader.db);
}

static void *run_proof(void *argument)
{
	struct user *user = argument;

	/* Until what the storm left on its way has landed. */
	thread_sleep(simulated_ns + NS_PER_S, NULL, NULL);
	user->must_succeed = true;
	if (!open_handle(user, NULL))
		return NULL;
	for (uint32_t i = 0; i < FILLER_KEYS && cluster.sizes_differ && !verdict_failed(); i++)
		note(user, rpkv_delete(user->db, (char[]){'f', (char)i}, 2));
	await_sync(user);
	sync_all(user);
	rpkv_close(user->db);
	user->owns_keys = true;
	if (!open_handle(user, writer_name_of(user)))
		return NULL;
	for (uint32_t i = 0; i < cluster_size() && !verdict_failed(); i++) {
		note(user, rpkv_group_promote(user->db, member_names[i]));
		read_all(user);
		write_some(user);
		read_after_a_while(user);
		for (int look = 0; look < 2 * EXPIRING_KEYS; look++)
			watch_expiry(user);
		await_sync(user);
	}
	rpkv_close(user->db);
	return NULL;
}

void users_start_proof(void)
{
	start(0, run_proof);
}

bool users_have_ended(void)
{
	for (size_t i = 0; i < USERS; i++)
		if (users[i].process.threads > 0)
			return false;
	return true;
}
