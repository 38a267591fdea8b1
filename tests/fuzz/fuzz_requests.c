/*
 * Frames from two clients into their sessions. Whatever they send, the replies are whole frames,
 * a third client goes on, and the pool opens again without damage.
 *
 * A request has no use for its status byte, so that steers the harness.
 */
#include "kv/engine/engine.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/fuzz.h"

#define CLIENTS 2
#define MOST_FRAMES 256

enum steering {
	FROM_SECOND_CLIENT = 1 << 0,
	KEEPS_CHECKSUMS = 1 << 1,
	ONE_SIDED = 1 << 2, /* the payload goes into the client's lease instead */
	ROUND_GOES_ON = 1 << 3,
	TIME_PASSES = 1 << 4,
	REPEATS = 1 << 5, /* enough to fill segments */
	MOVES_ON =
		1 << 6, /* first to the lease that it holds ahead; a FRAME_MOVE then names that */
};

struct client {
	struct peer peer;
	struct lease_cursor lease;
	struct lease_cursor lease_ahead;
	bool asked_ahead;
	bool dropped;
};

struct scene {
	struct arena *arena;
	struct store *store;
	struct commit_queue queue;
	struct client clients[CLIENTS];
};

const unsigned fuzz_usual_runs = 2000;

static void repair_checksums(uint8_t *records, size_t length)
{
	struct record header;

	for (size_t at = 0; record_load(records + at, length - at, &header);
	     at += record_size(&header)) {
		header.checksum = checksum_of(records + at + record_key_offset(&header),
		                              (size_t)header.key_length + header.value_length);
		memcpy(records + at, &header, sizeof(header));
	}
}

static void take_replies(struct client *client)
{
	const struct buffer *out = &client->peer.session.out;

	while (buffer_length(out) > 0) {
		const struct frame frame = frame_at(buffer_data(out));

		require(frame.length >= sizeof(frame) && frame.length % 8 == 0 &&
		        frame.length <= buffer_length(out));

		const uint8_t *reply = peer_reply(&client->peer);

		if (frame.type == FRAME_LEASE && frame.status == RPKV_OK)
			*(client->asked_ahead ? &client->lease_ahead : &client->lease) =
				lease_cursor_of(reply);
	}
}

/* The client's next frame must be a greeting of its own. */
static void reconnect(struct client *client, struct store *store)
{
	const struct session_host host = client->peer.session.host;

	peer_close(&client->peer);
	*client = (struct client){0};
	session_open(&client->peer.session, store, &host);
}

static void drain_queue(struct scene *scene)
{
	commit_queue_drain(&scene->queue);
	for (size_t i = 0; i < CLIENTS; i++) {
		take_replies(&scene->clients[i]);
		if (scene->clients[i].dropped)
			reconnect(&scene->clients[i], scene->store);
	}
}

/* Nonces are random, so no input could name one. */
static void follow_chain(struct client *client, uint8_t *bytes, size_t length)
{
	const struct frame frame = frame_at(bytes);
	struct lease_ask ask;

	if (frame.status & MOVES_ON && client->lease_ahead.nonce > client->lease.nonce)
		client->lease = client->lease_ahead;
	if (length < sizeof(frame) + sizeof(uint64_t))
		return;
	if (frame.type == FRAME_MOVE && frame.status & MOVES_ON)
		memcpy(bytes + sizeof(frame), &client->lease.nonce, sizeof(uint64_t));
	if (frame.type == FRAME_LEASE && frame_payload(bytes, &ask, sizeof(ask)))
		client->asked_ahead = ask.flags & LEASE_NEXT;
}

static void deliver(struct scene *scene, uint8_t *bytes, size_t length)
{
	const uint8_t steering = frame_at(bytes).status;
	struct client *client = &scene->clients[steering & FROM_SECOND_CLIENT];
	size_t consumed = 0;

	follow_chain(client, bytes, length);
	if (steering & ONE_SIDED)
		write_to_lease(&client->peer, &client->lease, bytes + sizeof(struct frame),
		               length - sizeof(struct frame));
	else
		client->dropped = session_execute(&client->peer.session, &scene->queue, bytes,
		                                  length, &consumed) != RPKV_OK;
	require(consumed <= length);
	if (client->dropped || (steering & (ROUND_GOES_ON | TIME_PASSES)) != ROUND_GOES_ON)
		drain_queue(scene);
	if (steering & TIME_PASSES) {
		scene->arena->plain.now_ms += 1000;
		engine_tick(scene->store);
	}
}

/* Each frame has an allocation of its own, so that reading past it is seen. */
static void play(struct scene *scene, struct input input)
{
	uint8_t *frames[MOST_FRAMES];
	size_t count = 0;

	while (input.length >= sizeof(struct frame) && count < MOST_FRAMES) {
		const struct frame frame = frame_at(input.bytes);
		const size_t length = min_u64(max_u64(frame.length, sizeof(frame)), input.length);
		uint8_t *bytes = frames[count++] = must_have(malloc(length));

		input_take(&input, bytes, length);
		if (frame.type == FRAME_WRITE && !(frame.status & KEEPS_CHECKSUMS))
			repair_checksums(bytes + sizeof(frame), length - sizeof(frame));
		for (int i = frame.status & REPEATS ? frame.detail % 128 : 0; i >= 0; i--)
			deliver(scene, bytes, length);
	}
	drain_queue(scene);
	while (count > 0)
		free(frames[--count]);
}

static void inspect_and_close(struct store *store)
{
	struct peer bystander;

	require(peer_open(&bystander, store) == RPKV_OK);
	read_everything(&bystander);
	require(check_everything(&bystander) == 0);
	peer_close(&bystander);
	engine_close(store);
}

void fuzz_one(struct input input)
{
	struct scene scene = {.arena = arena_format()};
	const struct layout *layout = &scene.arena->layout;

	require(engine_open(layout, (struct store_options){0}, &scene.store) == RPKV_OK);
	commit_queue_open(&scene.queue, scene.store);
	for (size_t i = 0; i < CLIENTS; i++)
		require(peer_open(&scene.clients[i].peer, scene.store) == RPKV_OK);
	play(&scene, input);
	for (size_t i = 0; i < CLIENTS; i++)
		peer_close(&scene.clients[i].peer);
	commit_queue_close(&scene.queue);
	inspect_and_close(scene.store);
	require(engine_open(layout, (struct store_options){0}, &scene.store) == RPKV_OK);
	inspect_and_close(scene.store);
}

static void add(struct buffer *seed, struct frame frame, const void *payload)
{
	copy_bytes(must_have(frame_begin(seed, frame)), payload, frame.length);
}

static void add_request(struct buffer *seed, uint8_t type, const void *payload, size_t length)
{
	add(seed,
	    (struct frame){(uint32_t)length, type, 0, type == FRAME_GET ? (uint16_t)length : 0},
	    payload);
}

/* Takes the records. */
static void add_write(struct buffer *seed, uint8_t steering, struct buffer *records)
{
	add(seed, (struct frame){(uint32_t)buffer_length(records), FRAME_WRITE, steering, 120},
	    buffer_data(records));
	buffer_free(records);
}

static void finish_seed(struct buffer *seed)
{
	seed_bytes(buffer_data(seed), buffer_length(seed));
	buffer_free(seed);
}

static void seed_messages(uint8_t flags)
{
	const struct frame get = {2 * sizeof(get), FRAME_GET, 0, 1};
	const struct frame gets[] = {get, {.length = 'a'}, get, {.length = 'b'}};
	struct buffer seed = {0};
	struct buffer records = {0};

	append_record(&records, "a", "1", RECORD_CONTINUES);
	append_record(&records, "b", "2", 0);
	add_write(&seed, ROUND_GOES_ON, &records);
	add_request(&seed, FRAME_SNAPSHOT, &(struct scan_request){0}, sizeof(struct scan_request));
	append_record(&records, "a", flags == RECORD_MUST_EXIST ? NULL : "3", flags);
	add_write(&seed, FROM_SECOND_CLIENT | TIME_PASSES, &records);
	add_request(&seed, FRAME_CONFIGURE, &(struct configure_request){CONFIGURE_HISTORY, 0, 9000},
	            sizeof(struct configure_request));
	add_request(&seed, FRAME_FOLLOW, &(struct follow_request){.position = FOLLOW_FROM_NOW},
	            sizeof(struct follow_request));
	add_request(&seed, FRAME_RANGE, &(struct range_request){.most_keys = 9},
	            sizeof(struct range_request));
	add_request(&seed, FRAME_GET, "a", 1);
	add_request(&seed, FRAME_READ, gets, sizeof(gets));
	add_request(&seed, FRAME_SCAN, &(struct scan_request){0}, sizeof(struct scan_request));
	finish_seed(&seed);
}

static void seed_lease(uint8_t flags)
{
	struct buffer seed = {0};
	struct buffer records = {0};

	add_request(&seed, FRAME_LEASE, &(struct lease_ask){64, LEASE_APPENDS},
	            sizeof(struct lease_ask));
	append_record(&records, "a", "1", flags);

	const struct commit_request commit = {(uint32_t)buffer_length(&records), true};

	add_write(&seed, ONE_SIDED, &records);
	add_request(&seed, FRAME_COMMIT, &commit, sizeof(commit));
	append_record(&records, "b", "2", RECORD_APPEND);
	add_write(&seed, ONE_SIDED | TIME_PASSES, &records);
	add_request(&seed, FRAME_SYNC, NULL, 0);
	add_request(&seed, FRAME_TALLY, &(uint64_t){1}, sizeof(uint64_t));
	finish_seed(&seed);
}

/* Appends in two leases, and then a move, a release or neither. */
static void seed_chain(uint8_t ending)
{
	struct buffer seed = {0};
	struct buffer records = {0};

	add_request(&seed, FRAME_LEASE, &(struct lease_ask){64, LEASE_APPENDS},
	            sizeof(struct lease_ask));
	add_request(&seed, FRAME_LEASE, &(struct lease_ask){0, LEASE_NEXT},
	            sizeof(struct lease_ask));
	append_record(&records, "a", "1", RECORD_APPEND);
	add_write(&seed, ONE_SIDED, &records);
	append_record(&records, "a", "2", RECORD_APPEND);
	add_write(&seed, ONE_SIDED | MOVES_ON, &records);
	add(&seed, (struct frame){sizeof(uint64_t), ending, MOVES_ON | TIME_PASSES, 0},
	    &(uint64_t){0});
	add_request(&seed, FRAME_RESUME, NULL, 0);
	finish_seed(&seed);
}

static void seed_named_churn(void)
{
	const struct {
		struct hello hello;
		char name[8];
	} greeting = {{PROTOCOL_VERSION, RECORD_FORMAT, .handle_id = 7, .name_length = 1}, "w"};
	char value[SMALL_MAX_VALUE] = {0};
	struct buffer seed = {0};
	struct buffer records = {0};

	/* The first is one too many, and ends the connection. */
	add_request(&seed, FRAME_HELLO, &greeting, sizeof(greeting));
	add_request(&seed, FRAME_HELLO, &greeting, sizeof(greeting));
	memset(value, 'v', sizeof(value) - 1);
	append_record(&records, "a", value, 0);
	add_write(&seed, REPEATS, &records);
	add_request(&seed, FRAME_CHECK, &(uint64_t){0}, sizeof(uint64_t));
	finish_seed(&seed);
}

/* To a missing key, to a sum of the same commit, and to a value that is no number. */
static void seed_additions(void)
{
	const struct {
		int64_t amount;
		char key[8];
	} addition = {INT64_MAX / 2, "a"};
	struct frame frame = {sizeof(addition.amount) + 1, FRAME_ADD, ROUND_GOES_ON | REPEATS, 1};
	struct buffer seed = {0};
	struct buffer records = {0};

	add(&seed, frame, &addition);
	frame.status = FROM_SECOND_CLIENT;
	add(&seed, frame, &addition);
	append_record(&records, "a", "text", 0);
	add_write(&seed, ROUND_GOES_ON, &records);
	add(&seed, frame, &addition);
	finish_seed(&seed);
}

void fuzz_make_seeds(void)
{
	static const uint8_t flags[] = {0, RECORD_APPEND, RECORD_EXPIRES, RECORD_IF_VERSION,
	                                RECORD_MUST_EXIST};

	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		seed_messages(flags[i]);
		seed_lease(flags[i]);
	}
	seed_chain(FRAME_MOVE);
	seed_chain(FRAME_RELEASE);
	seed_chain(FRAME_SYNC);
	seed_named_churn();
	seed_additions();
}
