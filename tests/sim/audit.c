#include "tests/sim/audit.h"

#include "kv/engine/engine.h"
#include "tests/sim/settings.h"
#include "tests/sim/verdict.h"
#include "tests/sim/workload.h"
#include "tests/support/seeded.h"

/* Crashes in a row: in the history, in its recovery, and in the recovery from that. */
#define DEEPEST 3
/* One in so many of a recovery's persists is crashed again. */
#define RECRASH_ODDS 48

struct audit {
	struct device *device;
	const struct model *model;
	struct tally *tally;
	uint64_t random;
	size_t depth;
};

static void audit_crash(struct audit *earlier, const struct device *device, enum crash crash);

struct store *audit_open(struct device *device)
{
	struct layout layout = {.base = device->visible, .platform = device_platform(device)};
	struct store *store = NULL;

	memcpy(&layout.super, device->visible + (is_superblock(device->visible) ? 0 : PAGE_BYTES),
	       sizeof(layout.super));

	const int status = engine_open(&layout, (struct store_options){0}, &store);

	expect(status == RPKV_OK, "the pool does not open: %s", rpkv_errmsg());
	return store;
}

void audit_contents(struct store *store, struct model *model, enum viewpoint view)
{
	struct peer reader;
	struct value seen[KEYS];

	peer_open(&reader, store);
	workload_read_all(&reader, seen);
	peer_close(&reader);
	model_observe_all(model, seen, view);
}

static enum crash any_crash(struct audit *audit)
{
	return (enum crash)(seeded_next(&audit->random) % CRASH_KINDS);
}

static void crash_in_recovery(void *observer)
{
	struct audit *audit = observer;

	if (seeded_next(&audit->random) % RECRASH_ODDS != 0)
		return;
	audit->tally->crashes_in_recovery++;
	audit_crash(audit, audit->device, any_crash(audit));
}

static void audit_crash(struct audit *earlier, const struct device *device, enum crash crash)
{
	static struct device devices[DEEPEST];

	if (earlier->depth == DEEPEST || verdict_failed())
		return;

	struct model model = *earlier->model;
	struct audit audit = {&devices[earlier->depth], &model, earlier->tally,
	                      seeded_next(&earlier->random), earlier->depth + 1};
	const bool in_the_past = seeded_next(&audit.random) % 4 == 0;

	tally_state(audit.tally, device_crash(device, crash, audit.random, audit.device));
	audit.device->clock_ms = in_the_past ? DAWN_MS : model.now_ms;
	audit.device->before_persist = crash_in_recovery;
	audit.device->observer = &audit;

	struct store *store = audit_open(audit.device);

	audit.device->before_persist = NULL;
	if (store != NULL) {
		audit_contents(store, &model,
		               in_the_past ? VIEW_RECOVERED_IN_THE_PAST : VIEW_RECOVERED);
		audit.tally->histories_followed += settings_audit(store);
		audit.tally->grown_pools += store->pool_bytes > store->layout.super.pool_bytes;
		/* What has just been read must stay, though it may have come from the caches. */
		if (crash == CRASH_OF_PROCESS)
			audit_crash(&audit, audit.device, CRASH_KEEPS_NONE);
		engine_close(store);
	}
	audit.device->observer = NULL;
	verdict_explain("; after a crash of kind %d", crash);
}

void audit_crashes(const struct device *device, const struct model *model, uint64_t seed,
                   struct tally *tally)
{
	struct audit audit = {.model = model, .tally = tally, .random = seed};

	for (enum crash crash = 0; crash < CRASH_KINDS; crash++)
		audit_crash(&audit, device, crash);
}

void audit_total_loss(const struct device *device, const struct model *model, uint64_t seed,
                      struct tally *tally)
{
	struct audit audit = {.model = model, .tally = tally, .random = seed};

	audit_crash(&audit, device, CRASH_KEEPS_NONE);
}
