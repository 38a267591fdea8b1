/*
 * It goes through invocations and responses in order, and keeps every world that explains the
 * history so far. An operation takes effect as late as it can: when some response needs it to.
 */
#include "tests/linear/checker.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define SLOTS 64
#define BUCKETS 1024
#define MOST_WORLDS 200000

struct world {
	uint32_t values[HISTORY_KEYS];
	uint32_t next;    /* in its bucket, counted from 1 */
	uint64_t applied; /* the slots whose operations have taken effect */
};

struct worlds {
	uint32_t count;
	uint32_t buckets[BUCKETS];
	struct world all[MOST_WORLDS];
};

struct search {
	const struct operation *slots[SLOTS];
	uint64_t open;
	uint64_t uncertain; /* these slots stay open for good */
	bool overflowed;
	struct worlds *worlds, *survivors;
};

struct event {
	uint64_t tick;
	size_t operation;
	bool is_response;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (memory == NULL)
		abort();
	return memory;
}

static void clear(struct worlds *worlds)
{
	worlds->count = 0;
	memset(worlds->buckets, 0, sizeof(worlds->buckets));
}

static bool allows(const struct access *access, uint32_t value)
{
	switch (access->action) {
	case READ:
		return value == access->value;
	case WRITE_IF_PRESENT:
		return value != ABSENT;
	case WRITE_IF_HOLDS:
		return value == access->expected;
	default:
		return true;
	}
}

/* The sequential store. False if the operation cannot have had its outcome in this world. */
static bool apply(const struct operation *operation, struct world *world)
{
	bool allowed = true;

	for (int key = 0; key < HISTORY_KEYS; key++)
		allowed = allowed && allows(&operation->keys[key], world->values[key]);
	if (operation->outcome == REFUSED)
		return !allowed;
	for (int key = 0; key < HISTORY_KEYS; key++)
		if (operation->keys[key].action != UNTOUCHED)
			world->values[key] = operation->keys[key].value;
	return allowed;
}

/* Of two worlds that are otherwise alike, the one that used more uncertain writes adds nothing. */
static void add_world(struct search *search, struct worlds *worlds, struct world world)
{
	uint64_t hash = world.applied & ~search->uncertain;

	for (int key = 0; key < HISTORY_KEYS; key++)
		hash = (hash * 31 + world.values[key]) * UINT64_C(0x9e3779b97f4a7c15);

	uint32_t *bucket = &worlds->buckets[(hash >> 40) % BUCKETS];

	for (uint32_t at = *bucket; at != 0; at = worlds->all[at - 1].next) {
		const struct world *known = &worlds->all[at - 1];

		if (memcmp(known->values, world.values, sizeof(world.values)) == 0 &&
		    (known->applied ^ world.applied) ==
		            (world.applied & ~known->applied & search->uncertain))
			return;
	}
	if (worlds->count == MOST_WORLDS) {
		search->overflowed = true;
		return;
	}
	world.next = *bucket;
	worlds->all[worlds->count++] = world;
	*bucket = worlds->count;
}

static enum judgement invoke(struct search *search, const struct operation *operation)
{
	if (search->open == UINT64_MAX)
		return UNDECIDED;

	const int slot = __builtin_ctzll(~search->open);

	search->slots[slot] = operation;
	search->open |= UINT64_C(1) << slot;
	if (operation->outcome == UNCERTAIN)
		search->uncertain |= UINT64_C(1) << slot;
	return LINEARIZABLE;
}

static void add_successors(struct search *search, struct world world)
{
	for (uint64_t left = search->open & ~world.applied; left != 0; left &= left - 1) {
		const int slot = __builtin_ctzll(left);
		struct world successor = world;

		successor.applied |= UINT64_C(1) << slot;
		if (apply(search->slots[slot], &successor))
			add_world(search, search->worlds, successor);
	}
}

/* Keeps the worlds in which the operation takes effect by now, after any of the open ones. */
static enum judgement respond(struct search *search, const struct operation *operation)
{
	struct worlds *worlds = search->worlds, *survivors = search->survivors;
	int slot = 0;

	while (search->slots[slot] != operation)
		slot++;

	const uint64_t bit = UINT64_C(1) << slot;

	clear(survivors);
	for (uint32_t i = 0; i < worlds->count; i++) {
		struct world world = worlds->all[i];

		if (world.applied & bit) {
			world.applied &= ~bit;
			add_world(search, survivors, world);
		} else {
			add_successors(search, world);
		}
	}
	search->open &= ~bit;
	search->worlds = survivors;
	search->survivors = worlds;
	if (search->overflowed)
		return UNDECIDED;
	return survivors->count > 0 ? LINEARIZABLE : NOT_LINEARIZABLE;
}

/* Operations that meet at one tick overlap. */
static int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	if (a->tick != b->tick)
		return a->tick < b->tick ? -1 : 1;
	return a->is_response - b->is_response;
}

static size_t list_events(const struct operation *operations, size_t count, struct event *events)
{
	size_t listed = 0;

	for (size_t i = 0; i < count; i++) {
		if (operations[i].outcome == FAILED)
			continue;
		events[listed++] = (struct event){operations[i].invoked, i, false};
		if (operations[i].outcome != UNCERTAIN)
			events[listed++] = (struct event){operations[i].returned, i, true};
	}
	qsort(events, listed, sizeof(*events), compare_events);
	return listed;
}

enum judgement judge_history(const struct operation *operations, size_t count, size_t *culprit)
{
	static struct worlds sets[2];
	struct event *events = allocate(2 * count, sizeof(*events));
	const size_t event_count = list_events(operations, count, events);
	struct search search = {.worlds = &sets[0], .survivors = &sets[1]};
	enum judgement judgement = LINEARIZABLE;

	clear(search.worlds);
	add_world(&search, search.worlds, (struct world){0});
	for (size_t i = 0; i < event_count && judgement == LINEARIZABLE; i++) {
		*culprit = events[i].operation;
		judgement =
			(events[i].is_response ? respond : invoke)(&search, &operations[*culprit]);
	}
	free(events);
	return judgement;
}
