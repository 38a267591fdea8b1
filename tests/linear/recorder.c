#include "tests/linear/recorder.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/seeded.h"

#define LONGEST_VALUE 20000
/* Nobody writes this one, so the checker rejects a history that reads it. */
#define TORN UINT32_MAX

enum call {
	CALL_GET,
	CALL_READ,
	CALL_PUT,
	CALL_DELETE,
	CALL_WRITE,
};

/* To ask for this version is to ask for this value, unless the store repeats a version. */
struct sighting {
	uint64_t version;
	uint32_t value;
};

struct client {
	const struct recorder *recorder;
	rpkv *db;
	uint64_t seed;
	uint32_t last_value;
	char keys[HISTORY_KEYS][32];
	struct sighting seen[HISTORY_KEYS];
	uint8_t values[HISTORY_KEYS][LONGEST_VALUE];
};

static unsigned pick(struct client *client, unsigned choices)
{
	return (unsigned)(seeded_next(&client->seed) % choices);
}

/* The long ones go by one-sided writes where there are any, and use up leases. */
static size_t length_of(uint32_t value)
{
	return value % 16 == 0 ? LONGEST_VALUE : 16 + value % 200;
}

static const void *bytes_of(struct client *client, size_t key, uint32_t value)
{
	memcpy(client->values[key], &value, sizeof(value));
	seeded_fill(client->values[key] + sizeof(value), length_of(value) - sizeof(value), value);
	return client->values[key];
}

static uint32_t value_in(const uint8_t *bytes, size_t length)
{
	uint32_t value;

	if (length < sizeof(value))
		return TORN;
	memcpy(&value, bytes, sizeof(value));
	if (length != length_of(value) ||
	    !seeded_matches(bytes + sizeof(value), length - sizeof(value), value))
		return TORN;
	return value;
}

static struct access plan_access(struct client *client, enum call call, size_t key)
{
	static const enum action actions[] = {WRITE, WRITE, WRITE_IF_PRESENT, WRITE_IF_HOLDS};

	switch (call) {
	case CALL_PUT:
		return (struct access){.action = WRITE, .value = ++client->last_value};
	case CALL_DELETE:
		return (struct access){.action = WRITE_IF_PRESENT, .value = ABSENT};
	case CALL_WRITE: {
		struct access access = {.action = actions[pick(client, 4)]};

		access.value = pick(client, 6) == 0 ? ABSENT : ++client->last_value;
		access.expected = pick(client, 4) == 0 ? ABSENT : client->seen[key].value;
		return access;
	}
	default:
		return (struct access){.action = READ};
	}
}

static int get_one(struct client *client, size_t key, struct access *access)
{
	const void *bytes;
	size_t length;
	const int status =
		rpkv_get(client->db, client->keys[key], strlen(client->keys[key]), &bytes, &length);

	access->value = status == RPKV_OK ? value_in(bytes, length) : ABSENT;
	return status == RPKV_NOT_FOUND ? RPKV_OK : status;
}

static int read_many(struct client *client, struct operation *operation)
{
	rpkv_item items[HISTORY_KEYS];
	size_t keys[HISTORY_KEYS], count = 0;

	for (size_t key = 0; key < HISTORY_KEYS; key++) {
		if (operation->keys[key].action == UNTOUCHED)
			continue;
		keys[count] = key;
		items[count++] =
			(rpkv_item){.key = client->keys[key], .key_len = strlen(client->keys[key])};
	}

	const int status = rpkv_read(client->db, items, count);

	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		if (items[i].status != RPKV_OK && items[i].status != RPKV_NOT_FOUND)
			return items[i].status;

		const uint32_t value = items[i].status == RPKV_OK
		                               ? value_in(items[i].value, items[i].value_len)
		                               : ABSENT;

		operation->keys[keys[i]].value = value;
		client->seen[keys[i]] = (struct sighting){items[i].version, value};
	}
	return status;
}

static rpkv_change change_of(struct client *client, size_t key, const struct access *access)
{
	rpkv_change change = {.kind = RPKV_DELETE,
	                      .key = client->keys[key],
	                      .key_len = strlen(client->keys[key])};

	if (access->value != ABSENT) {
		change.kind = RPKV_PUT;
		change.value = bytes_of(client, key, access->value);
		change.value_len = length_of(access->value);
	}
	if (access->action == WRITE_IF_PRESENT) {
		change.condition = RPKV_IF_PRESENT;
	} else if (access->action == WRITE_IF_HOLDS && access->expected == ABSENT) {
		change.condition = RPKV_IF_ABSENT;
	} else if (access->action == WRITE_IF_HOLDS) {
		change.condition = RPKV_IF_VERSION;
		change.version = client->seen[key].version;
	}
	return change;
}

static int write_many(struct client *client, const struct operation *operation)
{
	rpkv_change changes[HISTORY_KEYS];
	size_t count = 0;
	uint64_t version;

	for (size_t key = 0; key < HISTORY_KEYS; key++)
		if (operation->keys[key].action != UNTOUCHED)
			changes[count++] = change_of(client, key, &operation->keys[key]);

	const int status = rpkv_write(client->db, changes, count, &version);

	for (size_t key = 0; key < HISTORY_KEYS && status == RPKV_OK; key++)
		if (operation->keys[key].action != UNTOUCHED)
			client->seen[key] = (struct sighting){version, operation->keys[key].value};
	return status;
}

static int perform(struct client *client, enum call call, size_t key, struct operation *operation)
{
	const char *name = client->keys[key];
	const uint32_t value = operation->keys[key].value;

	switch (call) {
	case CALL_GET:
		return get_one(client, key, &operation->keys[key]);
	case CALL_READ:
		return read_many(client, operation);
	case CALL_PUT:
		return rpkv_put(client->db, name, strlen(name), bytes_of(client, key, value),
		                length_of(value));
	case CALL_DELETE:
		return rpkv_delete(client->db, name, strlen(name));
	default:
		return write_many(client, operation);
	}
}

static bool is_outage(int status)
{
	return status == RPKV_TIMEOUT || status == RPKV_IO;
}

static enum outcome outcome_of(int status)
{
	if (status == RPKV_OK)
		return SUCCEEDED;
	if (status == RPKV_CONFLICT || status == RPKV_NOT_FOUND)
		return REFUSED;
	return status == RPKV_UNKNOWN ? UNCERTAIN : FAILED;
}

/* The entry is true at every instant, since the process may be killed at any. */
static int record_call(struct client *client)
{
	static const enum call calls[] = {CALL_GET,   CALL_GET,  CALL_READ,   CALL_READ,
	                                  CALL_PUT,   CALL_PUT,  CALL_DELETE, CALL_WRITE,
	                                  CALL_WRITE, CALL_WRITE};
	const struct recorder *recorder = client->recorder;
	struct log *log = recorder->log;
	struct operation *operation = &log->operations[log->invoked];
	const enum call call = calls[pick(client, sizeof(calls) / sizeof(calls[0]))];
	const size_t first_key = pick(client, HISTORY_KEYS);

	*operation = (struct operation){.client = recorder->client, .status = RPKV_UNKNOWN};
	operation->outcome = call == CALL_GET || call == CALL_READ ? FAILED : UNCERTAIN;
	for (size_t key = 0; key < HISTORY_KEYS; key++)
		if (key == first_key ||
		    ((call == CALL_READ || call == CALL_WRITE) && pick(client, 2)))
			operation->keys[key] = plan_access(client, call, key);
	operation->invoked = ++*recorder->ticks;
	log->invoked++;

	const int status = perform(client, call, first_key, operation);
	const enum outcome outcome = outcome_of(status);

	operation->returned = ++*recorder->ticks;
	operation->status = status;
	atomic_signal_fence(memory_order_seq_cst);
	operation->outcome = outcome;
	if (outcome == SUCCEEDED || outcome == REFUSED)
		log->answered++;
	else
		log->unanswered++;
	return outcome != FAILED || is_outage(status) ||
	                       (recorder->in_group && status == RPKV_READ_ONLY)
	               ? RPKV_OK
	               : status;
}

int record_calls(const struct recorder *recorder)
{
	struct client client = {
		.recorder = recorder,
		.seed = recorder->round * 100 + recorder->client,
		.last_value = (recorder->client + 1) * 1000000,
	};
	int status;

	for (int key = 0; key < HISTORY_KEYS; key++)
		snprintf(client.keys[key], sizeof(client.keys[key]), "%" PRIu64 "/%c",
		         recorder->round, 'a' + key);
	do
		status = rpkv_open(recorder->address, &recorder->options, &client.db);
	while (is_outage(status));
	while (status == RPKV_OK) {
		if (recorder->log->invoked < recorder->log->allowed)
			status = record_call(&client);
		else
			usleep(500);
	}
	rpkv_close(client.db);
	return status;
}
