#include "tests/sim/history.h"

#include <inttypes.h>

#include "kv/engine/engine.h"
#include "kv/log/time_mark.h"
#include "tests/sim/one_sided.h"
#include "tests/sim/settings.h"
#include "tests/sim/verdict.h"
#include "tests/support/seeded.h"

/* At one in so many persistence points, the history itself crashes and goes on from there. */
#define CRASH_ODDS 80

/* The peers' parts while a commit is pending. */
enum {
	READER,
	FIRST_WRITER,
	SECOND_WRITER
};

/* Executes a few pipelined writes, and returns how many. */
static size_t send_writes(struct world *world, struct peer *peer, struct commit_queue *queue)
{
	struct stream *stream = &world->model.streams[MESSAGE_STREAM];
	const size_t wanted = 1 + roll(world, 3);
	struct draft draft;
	size_t sent = 0;

	for (; sent < wanted && workload_draft(&world->workload, &world->model, MESSAGE_STREAM,
	                                       roll(world, 8) == 0, &draft);
	     sent++) {
		peer_queue(peer, FRAME_WRITE, draft.records, draft.length);
		stream->units[stream->count++] = draft.unit;
	}
	expect(peer_execute(peer, queue) == RPKV_OK, "a session was dropped");
	return sent;
}

/*
 * What a loop does while its other thread is in a sync. A read that needed a lock of the commit's
 * would hang here, and whatever a read sees must survive the loss of all that is not durable.
 */
static void serve_beside_commit(struct world *world)
{
	struct model *witness = must_have(malloc(sizeof(*witness)));
	struct value seen[KEYS];
	uint32_t present = 0;

	workload_read_all(&world->peers[READER], seen);
	for (uint32_t key = 0; key < KEYS; key++)
		present += seen[key].id != 0;
	expect(workload_count_present(&world->peers[READER]) == present,
	       "a multi-get disagrees with the gets");
	*witness = world->model;
	model_observe_all(witness, seen, VIEW_RUNNING);
	audit_total_loss(&world->device, witness, world->workload.random, world->tally);
	free(witness);
	world->tally->reads_beside_commits++;
	if (world->gathered == 0)
		world->gathered =
			send_writes(world, &world->peers[SECOND_WRITER], world->pending_queue);
}

static void at_crash_point(void *observer)
{
	struct world *world = observer;

	if (world->crashed)
		return;
	if (world->pending_queue != NULL)
		serve_beside_commit(world);
	audit_crashes(&world->device, &world->model, seeded_next(&world->workload.random),
	              world->tally);
	if (roll(world, CRASH_ODDS) != 0)
		return;
	/* Often the process alone, so that later crashes meet what it left unflushed. */
	device_crash(&world->device,
	             roll(world, 2) == 0 ? CRASH_OF_PROCESS : roll(world, CRASH_KINDS),
	             world->workload.random, &world->device_at_crash);
	world->model_at_crash = world->model;
	world->crashed = true;
}

static void start(struct world *world)
{
	world->device.before_persist = at_crash_point;
	world->device.observer = world;
	world->store = audit_open(&world->device);
	if (world->store == NULL)
		return;
	for (size_t i = 0; i < MESSAGE_PEERS; i++)
		peer_open(&world->peers[i], world->store);
	for (int i = 0; i < LEASE_CLIENTS; i++) {
		world->clients[i] = (struct lease_client){.stream = MESSAGE_STREAM + 1 + i};
		peer_open(&world->clients[i].peer, world->store);
	}
	audit_contents(world->store, &world->model, VIEW_RECOVERED);
}

static void stop(struct world *world)
{
	rpkv_store_stats stats = {0};

	if (world->store == NULL)
		return;
	sweep_all(world->store);
	engine_describe(world->store, &stats);
	world->tally->cleaned_segments += stats.cleaned_segments;
	for (size_t i = 0; i < MESSAGE_PEERS; i++)
		peer_close(&world->peers[i]);
	for (size_t i = 0; i < LEASE_CLIENTS; i++)
		peer_close(&world->clients[i].peer);
	engine_close(world->store);
}

static void restart(struct world *world)
{
	stop(world);
	if (world->crashed) {
		world->device = world->device_at_crash;
		world->model = world->model_at_crash;
		world->crashed = false;
	}
	world->tally->restarts++;
	start(world);
}

static void take_replies(struct world *world, struct peer *peer, size_t count)
{
	while (count-- > 0)
		workload_take_reply(&world->model, MESSAGE_STREAM, peer_reply(peer));
}

/* Pipelined writes from several sessions, in one commit. */
static void send_messages(struct world *world)
{
	size_t sent[MESSAGE_PEERS] = {0};
	struct commit_queue queue;

	commit_queue_open(&queue, world->store);
	for (uint32_t peers = 1 + roll(world, MESSAGE_PEERS); peers > 0; peers--)
		sent[peers - 1] = send_writes(world, &world->peers[peers - 1], &queue);
	commit_queue_drain(&queue);
	commit_queue_close(&queue);
	for (uint32_t peers = MESSAGE_PEERS; peers > 0; peers--)
		take_replies(world, &world->peers[peers - 1], sent[peers - 1]);
}

/* One group is pending while the next gathers, and may build on it. */
static void send_two_groups(struct world *world)
{
	struct commit_queue queue;

	commit_queue_open(&queue, world->store);
	queue.defers = true;
	/* Or the reader would want an errand. */
	time_mark_now(world->store);

	const size_t sent = send_writes(world, &world->peers[FIRST_WRITER], &queue);

	commit_queue_seal(&queue);
	world->gathered = 0;
	world->pending_queue = &queue;
	commit_queue_commit(&queue);
	world->pending_queue = NULL;
	take_replies(world, &world->peers[FIRST_WRITER], sent);
	commit_queue_seal(&queue);
	commit_queue_commit(&queue);
	take_replies(world, &world->peers[SECOND_WRITER], world->gathered);
	commit_queue_close(&queue);
}

static void read_one(struct world *world)
{
	const uint32_t key = roll(world, KEYS);

	if (model_writer_of(&world->model, key) < 0)
		model_observe(&world->model, key, workload_read(world->peers, key));
}

static void sync_appends(struct world *world)
{
	expect(frame_at(peer_ask(world->peers, FRAME_SYNC, NULL, 0)).status == RPKV_OK,
	       "a sync failed");
	for (int stream = 0; stream < STREAMS; stream++)
		while (world->model.streams[stream].acknowledged > 0)
			model_settle_first(&world->model, stream, 0);
}

static void idle(struct world *world)
{
	world->device.clock_ms = world->model.now_ms += roll(world, 100);
	for (uint32_t ticks = 1 + roll(world, 3); ticks > 0; ticks--)
		engine_tick(world->store);
}

static void step(struct world *world, bool disk)
{
	struct lease_client *client = &world->clients[roll(world, LEASE_CLIENTS)];
	const uint32_t choice = roll(world, 100);

	if (disk && choice < 30)
		send_two_groups(world);
	else if (choice < 25 || (disk && choice < 72))
		send_messages(world);
	else if (choice < 65)
		one_sided_write(world, client);
	else if (choice < 67)
		one_sided_reconnect(world, client);
	else if (choice < 70)
		one_sided_take_back(world, client);
	else if (choice < 72)
		one_sided_let_go(world);
	else if (choice < 84)
		idle(world);
	else if (choice < 92)
		read_one(world);
	else if (choice < 95)
		audit_contents(world->store, &world->model, VIEW_RUNNING);
	else if (choice < 97)
		sync_appends(world);
	else if (choice < 99)
		device_evict(&world->device);
	else
		restart(world);
}

bool history_run(struct history history, struct tally *tally)
{
	struct world *world = must_have(calloc(1, sizeof(*world)));
	struct layout layout = small_layout(world->device.visible, device_platform(&world->device));
	uint64_t steps = 0;

	verdict_clear();
	world->tally = tally;
	world->workload.random = history.seed;
	world->device.random = seeded_next(&world->workload.random);
	world->device.atom_bytes = history.disk ? SECTOR_BYTES : WORD_BYTES;
	world->device.clock_ms = world->model.now_ms = DAWN_MS;
	settings_reset();
	if (history.configures)
		settings_make_old_pool(&layout);
	else
		expect(layout_format(&layout, false) == 0, "the pool cannot be made");
	world->device.sabotage = history.sabotage;
	start(world);
	for (; steps < history.steps && !verdict_failed(); steps++) {
		if (world->crashed)
			restart(world);
		else if (history.configures && roll(world, 20) == 0)
			settings_change(world->store, roll(world, 8), &world->crashed);
		else
			step(world, history.disk);
		if (!world->crashed && world->store != NULL)
			settings_note_changes(world->store);
		/* The replies are out, so no later persist may be needed. */
		if (!world->crashed)
			audit_total_loss(&world->device, &world->model, world->workload.random,
			                 tally);
	}
	stop(world);
	settings_reset();
	free(world);
	verdict_explain("; in step %" PRIu64 " of seed %" PRIu64, steps, history.seed);
	return !verdict_failed();
}
