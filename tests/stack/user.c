#include "tests/stack/user.h"

#include "tests/sim/verdict.h"
#include "tests/stack/host.h"
#include "tests/stack/network.h"
#include "tests/support/seeded.h"

#define DEPTH 8
#define LARGEST_BATCH 3
#define PATIENT_MS 5000
#define APPEND_VISIBLE_NS (100 * NS_PER_MS)
/* What the scheduler may add to a call's time. */
#define SLACK_NS (10 * NS_PER_MS)

struct call {
	struct user *user;
	uint32_t id; /* 0: a get */
	bool appends;
	uint8_t key;
	struct vantage vantage;
};

struct user {
	struct actor actor;
	uint8_t name;
	rpkv *db;
	uint32_t handle;
	uint32_t timeout_ms;
	uint32_t gets_in_ten;
	bool streams; /* it hardly does anything but append, so it runs ahead of the server */
	bool fenced;
	bool must_succeed;
	uint32_t last_append;
	struct floors acknowledged;
	struct call calls[DEPTH];
	uint8_t buffers[DEPTH][SMALL_MAX_VALUE]; /* of those calls that bring one */
	size_t submitted;
};

struct coverage coverage;
static struct user users[USERS];
static struct {
	bool opening;
	uint32_t handle; /* the last that was opened */
} names[NAMES];
static uint32_t handles;
static size_t crowd; /* the users from this one on stay away from the storm */

void users_reset(void)
{
	memset(users, 0, sizeof(users));
	memset(names, 0, sizeof(names));
	handles = 0;
	/* So small a pool lends leases ahead only to one or two writers. */
	crowd = one_in(2) ? 1 + roll(2) : (size_t)USERS;
}

struct actor *user_actor(size_t number)
{
	return &users[number].actor;
}

/* False if the outcome reached nobody. */
static bool take_status(struct user *user, int status)
{
	if (user->actor.doomed)
		return false;
	coverage.outcomes[status]++;
	coverage.trace += simulated_ns + (uint64_t)status;
	coverage.trace = seeded_next(&coverage.trace);
	user->fenced |= status == RPKV_FENCED;
	expect(status != RPKV_CORRUPT && status != RPKV_INVALID && status != RPKV_READ_ONLY &&
	               status != RPKV_WRONG_STORE &&
	               (!user->must_succeed || status <= RPKV_CONFLICT),
	       "a call failed with %s: %s", rpkv_strerror(status), rpkv_errmsg());
	return true;
}

/* A handle's appends take effect before its next call of another kind. */
static void publish_own(const struct user *user, struct floors *floors)
{
	for (uint8_t key = 0; key < KEYS; key++) {
		oracle_publish(user->acknowledged.of[key]);
		floors->of[key] = (uint32_t)max_u64(floors->of[key], user->acknowledged.of[key]);
	}
}

static void finish_call(void *context, const rpkv_result *result)
{
	struct call *call = context;
	struct user *user = call->user;

	if (!take_status(user, result->status))
		return;
	if (call->id != 0) {
		oracle_answer(call->id, result);
		if (result->status == RPKV_OK && !call->appends)
			publish_own(user, &call->vantage.floors);
		if (result->status == RPKV_OK)
			user->acknowledged.of[call->key] = call->id;
	} else if (result->status == RPKV_OK || result->status == RPKV_NOT_FOUND) {
		const struct sighting seen = oracle_identify(call->key, result);

		publish_own(user, &call->vantage.floors);
		oracle_judge_read(&call->vantage, &seen, 1);
	}
}

static struct call *begin_call(struct user *user, uint8_t key)
{
	struct call *call = &user->calls[user->submitted++ % DEPTH];

	*call = (struct call){.user = user, .key = key, .vantage = oracle_vantage(user->handle)};
	return call;
}

static uint8_t own_key(const struct user *user, uint32_t index)
{
	return (uint8_t)(user->name * KEYS_PER_NAME + index % KEYS_PER_NAME);
}

static struct deed deed_on(const struct user *user, uint8_t key, uint32_t longest)
{
	return (struct deed){.handle = user->handle,
	                     .key = key,
	                     .late = names[user->name].handle != user->handle,
	                     .length = 4 + roll(longest - 4)};
}

static void check_submission(struct call *call, int status)
{
	if (status != RPKV_OK && take_status(call->user, status) && call->id != 0)
		oracle_answer(call->id, &(rpkv_result){.status = status});
	/* It has no callback to wait for, so its place is free. */
	call->user->submitted -= status != RPKV_OK;
}

static void submit_get(struct user *user)
{
	struct call *call =
		begin_call(user, one_in(2) ? own_key(user, roll(KEYS)) : (uint8_t)roll(KEYS));

	check_submission(call, one_in(2)
	                               ? rpkv_submit_get(user->db, &call->key, 1, finish_call, call)
	                               : rpkv_submit_get_into(user->db, &call->key, 1,
	                                                      user->buffers[call - user->calls],
	                                                      SMALL_MAX_VALUE, finish_call, call));
}

static void submit_value(struct user *user, bool appends)
{
	struct call *call = begin_call(user, own_key(user, roll(KEYS)));
	struct deed deed = deed_on(user, call->key, SMALL_MAX_VALUE);
	uint8_t value[SMALL_MAX_VALUE];

	call->appends = deed.appends = appends;
	deed.append_before = appends ? user->last_append : 0;
	call->id = oracle_submit(&deed, 1);
	if (appends)
		user->last_append = call->id;
	oracle_fill_value(call->id, value);
	check_submission(call,
	                 (appends ? rpkv_submit_append : rpkv_submit_put)(
				 user->db, &call->key, 1, value, deed.length, finish_call, call));
}

static void submit_batch(struct user *user)
{
	const uint32_t count = 1 + roll(LARGEST_BATCH);
	const uint32_t first = roll(KEYS);
	struct call *call = begin_call(user, own_key(user, first));
	struct deed deeds[LARGEST_BATCH];
	rpkv_change changes[LARGEST_BATCH] = {0};
	uint8_t values[LARGEST_BATCH][SMALL_MAX_VALUE / LARGEST_BATCH];

	/* Applied twice, a conditional write would fail and still be seen. */
	if (one_in(2) && oracle_last_versioned(call->key, &changes[0].version) != 0)
		changes[0].condition = RPKV_IF_VERSION;
	else if (one_in(4))
		changes[0].condition = one_in(2) ? RPKV_IF_ABSENT : RPKV_IF_PRESENT;
	for (uint32_t i = 0; i < count; i++) {
		deeds[i] = deed_on(user, own_key(user, first + i), sizeof(values[i]) - 1);
		deeds[i].deletes = one_in(3);
	}
	call->id = oracle_submit(deeds, count);
	for (uint32_t i = 0; i < count; i++) {
		oracle_fill_value(call->id + i, values[i]);
		changes[i].kind = deeds[i].deletes ? RPKV_DELETE : RPKV_PUT;
		changes[i].key = &deeds[i].key;
		changes[i].key_len = 1;
		changes[i].value = values[i];
		changes[i].value_len = deeds[i].deletes ? 0 : deeds[i].length;
	}
	check_submission(call, rpkv_submit_write(user->db, changes, count, finish_call, call));
}

static void drain(struct user *user)
{
	while (rpkv_pending(user->db) > 0)
		rpkv_poll(user->db, -1);
}

static void publish(const struct floors *floors, uint8_t first, uint8_t count)
{
	for (uint8_t key = first; key < first + count; key++)
		oracle_publish(floors->of[key]);
}

static void sync_appends(struct user *user)
{
	const struct floors durable = oracle_durable();
	const uint64_t stalled_ns = user->actor.stalled_ns;
	const uint64_t due_ns = max_u64(simulated_ns, user->actor.stalled_until_ns) +
	                        user->timeout_ms * NS_PER_MS + SLACK_NS;
	const int status = rpkv_sync(user->db);

	if (!take_status(user, status))
		return;
	expect(simulated_ns <= due_ns || user->actor.stalled_ns != stalled_ns,
	       "a call outlasted its timeout");
	if (status == RPKV_OK) {
		publish(&durable, 0, KEYS);
		user->last_append = 0;
	}
}

static void read_all(struct user *user, rpkv *db)
{
	struct vantage vantage = oracle_vantage(user->handle);
	uint8_t keys[KEYS];
	rpkv_item items[KEYS];
	struct sighting seen[KEYS];

	for (uint8_t key = 0; key < KEYS; key++) {
		keys[key] = key;
		items[key] = (rpkv_item){.key = &keys[key], .key_len = 1};
	}

	const int status = rpkv_read(db, items, (size_t)KEYS);

	if (!take_status(user, status) || status != RPKV_OK)
		return;
	for (uint8_t key = 0; key < KEYS; key++)
		seen[key] = oracle_identify(
			key, &(rpkv_result){items[key].status, items[key].version, items[key].value,
		                            items[key].value_len, 0});
	drain(user);
	publish_own(user, &vantage.floors);
	oracle_judge_read(&vantage, seen, (size_t)KEYS);
}

static void act(struct user *user)
{
	if (rpkv_pending(user->db) == DEPTH || one_in(6))
		rpkv_poll(user->db, one_in(2) ? 0 : -1);
	else if (user->streams && !one_in(40))
		submit_value(user, true);
	else if (one_in(12))
		drain(user);
	else if (one_in(40))
		sync_appends(user);
	else if (one_in(60))
		read_all(user, user->db);
	else if (one_in(100))
		actor_sleep(simulated_ns + roll(12 * NS_PER_MS), NULL, NULL);
	else if (roll(10) < user->gets_in_ten)
		submit_get(user);
	else if (one_in(4))
		submit_batch(user);
	else
		submit_value(user, !one_in(3));
}

static bool name_is_free(void *subject)
{
	return !names[((struct user *)subject)->name].opening;
}

static rpkv_options choose_options(const struct user *user)
{
	static const char *const texts[NAMES] = {"first", "second", "third"};
	const bool has_leases = network.flavour != FLAVOUR_MESSAGES && !host.disk;
	const bool has_apm = has_leases && (host.offers_apm || network.flavour == FLAVOUR_MAPPINGS);
	rpkv_options options = RPKV_OPTIONS_INIT;

	options.writer_name = texts[user->name];
	options.wait = RPKV_WAIT_SLEEP;
	options.queue_depth = DEPTH;
	options.timeout_ms = network.calm ? PATIENT_MS : 3U << roll(6);
	options.method = roll(3);
	if (options.method == RPKV_METHOD_APM && (!has_apm || network.calm))
		options.method = RPKV_METHOD_AUTO;
	options.reads = one_in(4)                  ? RPKV_READS_SERVED
	                : has_leases && !one_in(4) ? RPKV_READS_ONE_SIDED
	                                           : RPKV_READS_AUTO;
	return options;
}

static bool open_handle(struct user *user)
{
	while (!name_is_free(user) && !user->actor.doomed)
		actor_sleep(NEVER, name_is_free, user);
	if (user->actor.doomed)
		return false;

	const rpkv_options options = choose_options(user);
	const struct floors durable = oracle_durable();

	names[user->name].opening = true;

	const int status = rpkv_open(SERVER_ADDRESS, &options, &user->db);

	names[user->name].opening = false;
	if (!take_status(user, status) || status != RPKV_OK) {
		rpkv_close(user->db);
		return false;
	}
	names[user->name].handle = user->handle = ++handles;
	coverage.handles++;
	publish(&durable, own_key(user, 0), KEYS_PER_NAME);
	user->timeout_ms = options.timeout_ms;
	user->gets_in_ten = one_in(3) ? 9 : roll(5);
	user->streams = one_in(3);
	if (one_in(2))
		rpkv_register(user->db, user->buffers, sizeof(user->buffers));
	user->fenced = false;
	user->last_append = 0;
	user->acknowledged = (struct floors){0};
	return true;
}

static void close_handle(struct user *user)
{
	rpkv_handle_counters paths;

	rpkv_counters(user->db, &paths, sizeof(paths));
	coverage.paths.apm_appends += paths.apm_appends;
	coverage.paths.apm_puts += paths.apm_puts;
	coverage.paths.gpspm_writes += paths.gpspm_writes;
	coverage.paths.gpspm_messages += paths.gpspm_messages;
	coverage.paths.one_sided_gets += paths.one_sided_gets;
	coverage.paths.served_gets += paths.served_gets;
	coverage.paths.reconnects += paths.reconnects;
	coverage.paths.lease_changes += paths.lease_changes;
	coverage.paths.lease_waits += paths.lease_waits;
	coverage.paths.read_round_trips += paths.read_round_trips;
	rpkv_close(user->db);
}

static bool goes_on(const struct user *user)
{
	return !user->actor.doomed && !network.calm;
}

static void work(struct actor *actor)
{
	struct user *user = (struct user *)actor;

	while (goes_on(user) && (size_t)(user - users) < crowd) {
		if (open_handle(user)) {
			/* A fenced handle stays a while, since its reads go on. */
			while (goes_on(user) && !one_in(user->fenced ? 30 : 2000))
				act(user);
			close_handle(user);
		}
		actor_sleep(simulated_ns + roll(user->fenced ? 80 * NS_PER_MS : NS_PER_MS), NULL,
		            NULL);
	}
}

/* At once after a get by their handle, and soon with no further call from it. */
static void expect_appends_to_appear(struct user *user)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *onlooker = NULL;

	options.wait = RPKV_WAIT_SLEEP;
	if (!take_status(user, rpkv_open(SERVER_ADDRESS, &options, &onlooker)) ||
	    onlooker == NULL) {
		rpkv_close(onlooker);
		return;
	}
	drain(user);
	for (int round = 0; round < 4; round++) {
		submit_get(user);
		drain(user);
		actor_sleep(simulated_ns + roll(NS_PER_S), NULL, NULL);
		submit_value(user, true);
		submit_get(user);
		drain(user);
		read_all(user, onlooker);
	}
	actor_sleep(simulated_ns + roll(NS_PER_S), NULL, NULL);
	submit_value(user, true);
	drain(user);

	const struct floors durable = oracle_durable();

	actor_sleep(simulated_ns + APPEND_VISIBLE_NS, NULL, NULL);
	publish(&durable, 0, KEYS);
	read_all(user, onlooker);
	rpkv_close(onlooker);
}

static void prove_service(struct actor *actor)
{
	struct user *user = (struct user *)actor;

	user->must_succeed = true;
	if (!open_handle(user))
		return;
	read_all(user, user->db);
	for (int i = 0; i < 4 * DEPTH; i++)
		act(user);
	expect_appends_to_appear(user);
	sync_appends(user);
	read_all(user, user->db);
	close_handle(user);
}

void user_start(size_t number)
{
	users[number] = (struct user){.name = (uint8_t)(number % NAMES)};
	actor_start(&users[number].actor, network.calm ? prove_service : work);
}
