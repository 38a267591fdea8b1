#include "tools/kvbench/ycsb/verifier.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/wait.h"
#include "tools/kvbench/ycsb/stamps.h"

#define STRIPES 256

/* Versions count from 1. */
struct key_history {
	uint64_t issued;
	uint64_t floor;
	uint64_t oldest_failed; /* a failed write may yet take effect, at any time */
	struct tracked_write *in_flight;
};

struct stripe {
	struct lock lock;
	size_t count;
	struct key_history *keys;
};

struct verifier {
	uint32_t run;
	struct stripe stripes[STRIPES];
};

int verifier_create(struct verifier **created)
{
	*created = calloc(1, sizeof(**created));
	if (*created == NULL)
		return fail_memory();
	random_fill(&(*created)->run, sizeof((*created)->run));
	return RPKV_OK;
}

void verifier_destroy(struct verifier *verifier)
{
	if (verifier == NULL)
		return;
	for (size_t i = 0; i < STRIPES; i++)
		free(verifier->stripes[i].keys);
	free(verifier);
}

static bool make_room(struct stripe *stripe, size_t index)
{
	if (index < stripe->count)
		return true;

	const size_t count = max_u64(index + 1, stripe->count + stripe->count / 2);
	struct key_history *keys = realloc(stripe->keys, count * sizeof(*keys));

	if (keys == NULL)
		return false;
	memset(keys + stripe->count, 0, (count - stripe->count) * sizeof(*keys));
	stripe->keys = keys;
	stripe->count = count;
	return true;
}

static void track(struct key_history *key, struct tracked_write *write)
{
	const struct tracked_write *oldest = write;

	write->version = ++key->issued;
	write->older = key->in_flight;
	key->in_flight = write;
	while (oldest->older != NULL)
		oldest = oldest->older;
	write->oldest_rival = oldest->version;
	if (key->oldest_failed != 0)
		write->oldest_rival = min_u64(write->oldest_rival, key->oldest_failed);
}

int verifier_begin_write(struct verifier *verifier, uint64_t key_number,
                         struct tracked_write *write, char *value, size_t length)
{
	struct stripe *stripe = &verifier->stripes[key_number % STRIPES];

	lock_acquire(&stripe->lock);

	const bool fits = make_room(stripe, key_number / STRIPES);

	if (fits)
		track(&stripe->keys[key_number / STRIPES], write);
	lock_release(&stripe->lock);
	if (!fits) {
		write->version = 0;
		return fail_memory();
	}
	stamp_write((struct stamp){.run = verifier->run,
	                           .key_number = key_number,
	                           .version = write->version},
	            value, length);
	return RPKV_OK;
}

void verifier_end_write(struct verifier *verifier, uint64_t key_number, struct tracked_write *write,
                        bool acknowledged)
{
	struct stripe *stripe = &verifier->stripes[key_number % STRIPES];

	if (write->version == 0)
		return;
	lock_acquire(&stripe->lock);

	struct key_history *key = &stripe->keys[key_number / STRIPES];
	struct tracked_write **link = &key->in_flight;

	while (*link != write)
		link = &(*link)->older;
	*link = write->older;
	if (acknowledged)
		key->floor = max_u64(key->floor, write->oldest_rival);
	else if (key->oldest_failed == 0 || write->version < key->oldest_failed)
		key->oldest_failed = write->version;
	lock_release(&stripe->lock);
}

uint64_t verifier_floor(struct verifier *verifier, uint64_t key_number)
{
	struct stripe *stripe = &verifier->stripes[key_number % STRIPES];
	const size_t index = key_number / STRIPES;

	lock_acquire(&stripe->lock);

	const uint64_t floor = index < stripe->count ? stripe->keys[index].floor : 0;

	lock_release(&stripe->lock);
	return floor;
}

#define found(fault, ...) ((void)fail(RPKV_CORRUPT, __VA_ARGS__), (fault))

enum fault verifier_judge(const struct verifier *verifier, uint64_t key_number, uint64_t floor,
                          const rpkv_result *result)
{
	struct stamp stamp;

	if (result->status == RPKV_NOT_FOUND)
		return found(FAULT_LOST, "the record is lost%s",
		             floor > 0 ? ", though its write was acknowledged"
		                       : ", or was never loaded");

	const enum stamp_state state = stamp_read(result->value, result->value_len, &stamp);

	if (state == STAMP_ABSENT && floor == 0)
		return found(FAULT_TORN, "the value has no stamp; every load and run that writes "
		                         "the store needs --verify");
	if (state != STAMP_WHOLE)
		return found(FAULT_TORN, "the value is torn: no write had these %zu bytes",
		             result->value_len);
	if (stamp.key_number != key_number)
		return found(FAULT_TORN, "the value belongs to key number %" PRIu64,
		             stamp.key_number);
	if (stamp.run != verifier->run && floor > 0)
		return found(FAULT_STALE, "the value is stale: it is another run's, though this "
		                          "one's write was acknowledged");
	if (stamp.version < floor)
		return found(FAULT_STALE,
		             "the value is stale: version %" PRIu64 ", where %" PRIu64
		             " or later is due",
		             stamp.version, floor);
	return FAULT_NONE;
}
