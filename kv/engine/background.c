#include "kv/engine/background.h"

#include <stdlib.h>

#include "kv/base/clock.h"
#include "kv/base/fork.h"
#include "kv/engine/engine.h"
#include "kv/reclaim/clean.h"

/* Writers wake it only when they begin a segment, so it also looks by itself. */
#define LONGEST_REST_NS (100 * NS_PER_MS)
#define REST_WHILE_WRITTEN_NS (200 * NS_PER_US)
#define WRITTEN_LATELY_NS (20 * NS_PER_MS)

struct background {
	struct worker worker; /* first, so that the store's pointer leads here */
	struct store *store;
	uint32_t slots;
	uint64_t inserted_at_ns;
	uint64_t tick_due_ns;
};

/* A shard that fills must be met before its writer has to grow it, so it then looks often. */
static bool table_is_filling(struct background *background, uint64_t now_ns)
{
	const uint32_t slots = table_sampled_slots(&background->store->table);

	if (slots > background->slots)
		background->inserted_at_ns = now_ns;
	background->slots = slots;
	return now_ns - background->inserted_at_ns < WRITTEN_LATELY_NS;
}

static bool step(void *context)
{
	struct background *background = context;
	struct store *store = background->store;
	const uint64_t now_ns = clock_now_ns();
	const bool filling = table_is_filling(background, now_ns);

	if (filling)
		table_grow_ahead(&store->table);
	if (now_ns >= background->tick_due_ns)
		background->tick_due_ns = now_ns + min_u64(engine_tick(store), LONGEST_REST_NS);
	background->worker.rest_until_ns =
		min_u64(background->tick_due_ns, filling ? now_ns + REST_WHILE_WRITTEN_NS : NEVER);
	return clean_is_due(store) && clean_ahead(store);
}

static void start(struct store *store)
{
	struct background *background = malloc(sizeof(*background));

	if (background == NULL)
		return;
	/* A program that only opens, reads and closes is gone before the first tick. */
	*background = (struct background){.store = store,
	                                  .tick_due_ns = clock_now_ns() + LONGEST_REST_NS};
	worker_open(&background->worker, step, background);
	if (worker_start(&background->worker) == 0)
		atomic_store(&store->background, &background->worker);
	else
		free(background);
}

void background_start(struct store *store)
{
	lock_acquire(&store->sessions_lock);
	if (load_relaxed(&store->background) == NULL && !store->options.read_only)
		start(store);
	lock_release(&store->sessions_lock);
}

void background_stop(struct store *store)
{
	struct worker *worker = atomic_exchange(&store->background, NULL);

	if (worker != NULL && !is_inherited(store->generation))
		worker_stop(worker);
	free(worker);
}
