#include "tests/sim/one_sided.h"

#include "kv/engine/engine.h"
#include "kv/log/segment.h"
#include "tests/sim/verdict.h"
#include "tests/support/seeded.h"

enum run {
	RUN_GPSPM,
	RUN_APM,
	RUN_APPENDS,
	RUN_MIXED, /* APM puts among appends */
	RUN_KINDS,
};

static struct stream *stream_of(struct world *world, const struct lease_client *client)
{
	return &world->model.streams[client->stream];
}

/* What lies below the lease's end has happened, and nothing else ever will. */
static void learn_end(struct world *world, struct lease_client *client, uint32_t end)
{
	const struct stream *stream = stream_of(world, client);

	while (stream->count > 0 && stream->units[0].lease_end <= end) {
		expect(stream->units[0].silent, "a put took effect without being announced");
		model_settle_first(&world->model, client->stream, 0);
	}
	model_abandon(&world->model, client->stream);
	client->lease = (struct lease_offer){0};
}

/* Returns whether the lease has ended. */
static bool take_notice(struct world *world, struct lease_client *client)
{
	struct lease_notice notice = {0};

	if (client->lease.nonce == 0 || client->peer.window != NULL)
		return false;
	peer_exchange(&client->peer);

	const uint8_t *reply = peer_reply(&client->peer);

	expect(frame_at(reply).type == FRAME_LEASE_ENDED &&
	               frame_payload(reply, &notice, sizeof(notice)) && notice.known,
	       "a lease was revoked without a notice of its end");
	learn_end(world, client, notice.end);
	peer_ask(&client->peer, FRAME_RESUME, NULL, 0);
	world->tally->leases_taken_back++;
	return true;
}

static bool renew(struct world *world, struct lease_client *client, uint32_t bytes)
{
	const struct lease_ask ask = {bytes, (roll(world, 4) != 0 ? LEASE_APPENDS : 0U) |
	                                             (roll(world, 2) != 0 ? LEASE_INSISTENT : 0U)};
	const uint8_t *reply = peer_ask(&client->peer, FRAME_LEASE, &ask, sizeof(ask));
	const int status = frame_at(reply).status;

	learn_end(world, client, client->tail);
	if (status != RPKV_OK) {
		expect(status == RPKV_BUSY || !(ask.flags & LEASE_INSISTENT),
		       "a lease was refused with status %d", status);
		return false;
	}
	frame_payload(reply, &client->lease, sizeof(client->lease));
	client->tail = client->flushed_end = client->lease.start;
	client->unflushed = false;
	return expect(client->lease.room >= bytes, "a lease is smaller than was asked for");
}

static uint32_t lease_bytes(const struct draft *draft)
{
	return draft->length + (uint32_t)(draft->unit.count * sizeof(struct entry));
}

/* Binds the draft's records to the lease's tail, and copies them to that offset of `image`. */
static void place(struct world *world, struct lease_client *client, struct draft *draft,
                  uint8_t *image)
{
	struct stream *stream = stream_of(world, client);
	struct record header = {0};

	for (uint32_t at = 0; at < draft->length; at += (uint32_t)record_size(&header)) {
		uint8_t *record = draft->records + at;

		memcpy(&header, record, sizeof(header));
		record_bind_to_lease(&header, record_key(&header, record, world->store->seed).hash,
		                     client->lease.nonce, client->tail + at);
		memcpy(record, &header, sizeof(header));
	}
	memcpy(image + client->tail, draft->records, draft->length);
	client->tail += draft->length;
	client->lease.room -= lease_bytes(draft);
	draft->unit.lease_end = client->tail;
	draft->unit.silent = header.flags & RECORD_APPEND && client->lease.flags & LEASE_APPENDS;
	stream->units[stream->count++] = draft->unit;
	world->tally->silent_appends += draft->unit.silent;
	world->tally->lease_writes++;
}

/* The words of one write land in any order, and the engine may look while some are missing. */
static void land(struct world *world, struct lease_client *client, const uint8_t *image,
                 uint32_t start)
{
	const uint32_t words = (client->tail - start) / WORD_BYTES;
	/* A stamp field is the word whose delay matters most. */
	const uint32_t late_word = roll(world, roll(world, 2) == 0 ? 2 : words);
	const uint32_t late = start + late_word * WORD_BYTES;
	const uint32_t rest = late + WORD_BYTES;

	memcpy(client->peer.window + start, image + start, late - start);
	memcpy(client->peer.window + rest, image + rest, client->tail - rest);
	if (roll(world, 4) == 0)
		engine_tick(world->store);
	if (client->peer.window != NULL)
		memcpy(client->peer.window + late, image + late, WORD_BYTES);
	if (roll(world, 4) == 0)
		device_evict(&world->device);
}

static bool awaits_reply(const struct stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		if (!stream->units[i].silent)
			return true;
	return false;
}

static void flush(struct world *world, struct lease_client *client)
{
	struct stream *stream = stream_of(world, client);

	device_flush(&world->device, client->peer.window + client->flushed_end,
	             client->tail - client->flushed_end);
	client->flushed_end = client->tail;
	client->unflushed = false;
	while (stream->acknowledged < stream->count && stream->units[stream->acknowledged].silent)
		stream->acknowledged++;
}

static void announce(struct world *world, struct lease_client *client)
{
	const struct stream *stream = stream_of(world, client);
	const struct commit_request request = {client->tail, !client->unflushed};

	peer_queue(&client->peer, FRAME_COMMIT, &request, sizeof(request));

	const int status = peer_exchange(&client->peer);

	expect(status == RPKV_OK, "a commit was refused: %s", rpkv_errmsg());
	while (stream->count > 0) {
		if (stream->units[0].silent)
			model_settle_first(&world->model, client->stream, 0);
		else
			workload_take_reply(&world->model, client->stream,
			                    peer_reply(&client->peer));
	}
	client->flushed_end = client->tail;
	client->unflushed = false;
}

/* Returns where the run begins; it ends at the tail. */
static uint32_t place_run(struct world *world, struct lease_client *client, enum run run,
                          uint8_t *image)
{
	uint32_t start = client->tail;
	struct draft draft;

	for (uint32_t left = 1 + roll(world, 4); left > 0; left--) {
		const bool append = run == RUN_APPENDS || (run == RUN_MIXED && roll(world, 2) == 0);

		if (!workload_draft(&world->workload, &world->model, client->stream, append,
		                    &draft))
			break;
		if (lease_bytes(&draft) > client->lease.room) {
			if (client->tail != start || !renew(world, client, lease_bytes(&draft)))
				break;
			start = client->tail;
		}
		place(world, client, &draft, image);
	}
	return start;
}

void one_sided_write(struct world *world, struct lease_client *client)
{
	const enum run run = roll(world, RUN_KINDS);
	uint8_t image[SMALL_SEGMENT_BYTES];

	take_notice(world, client);

	const uint32_t start = place_run(world, client, run, image);

	if (start == client->tail)
		return;
	client->unflushed = true;
	land(world, client, image, start);
	if (take_notice(world, client))
		return;
	/* Some appends wait for a later flush, as in a pipeline. */
	if (run != RUN_GPSPM && (run != RUN_APPENDS || roll(world, 4) != 0))
		flush(world, client);
	if (awaits_reply(stream_of(world, client)))
		announce(world, client);
}

void one_sided_reconnect(struct world *world, struct lease_client *client)
{
	uint32_t end = 0;

	peer_close(&client->peer);
	if (client->lease.nonce != 0) {
		expect(lease_find_end(world->store, client->lease.nonce, &end),
		       "the end of a lease is unknown");
		learn_end(world, client, end);
	}
	peer_open(&client->peer, world->store);
}

void one_sided_take_back(struct world *world, struct lease_client *client)
{
	uint8_t *window = client->peer.window;
	struct lease_chain *chain = lease_lock(&client->peer.session.sender);

	if (chain == NULL)
		return;
	if (roll(world, 2) == 0) {
		world->device.held = window;
		world->held_room = window + client->tail;
		world->held_bytes = client->lease.room;
	}
	chain_seize(chain);
	lease_unlock(chain);
}

void one_sided_let_go(struct world *world)
{
	if (world->device.held != NULL)
		seeded_fill(world->held_room, world->held_bytes, world->workload.random);
	world->device.held = NULL;
}
