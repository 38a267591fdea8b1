/*
 * A faulty server's bytes into a real handle, which makes one call of each kind. This file stands
 * in for transport/tcp/tcp.c, with one-sided access added, so no socket is opened.
 *
 * The input is a byte for the options and then, in the order in which the handle asks: for each
 * receive a 16-bit length and that many bytes, and for each one-sided read its bytes. The seeds
 * are recordings of a real session.
 */
#include "client/rpkv.h"
#include "kv/base/error.h"
#include "kv/engine/engine.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/fuzz.h"
#include "transport/tcp/tcp.h"

#define CONNECTION_LOST UINT16_MAX
#define WINDOW_BYTES (64 * MIB)
#define MOST_STEPS 64
#define LEASE_OFFSET_IN_KEY 4

enum region_name {
	REGION_LEASE,
	REGION_TABLE,
	REGION_POOL,
	REGION_CHANGE_COUNTS,
};

struct named_window {
	struct window window;
	uint8_t name;
	uint32_t lease_offset; /* in the pool */
};

static struct input script;
static uint64_t last_ticket;
/* While a seed is being recorded. */
static struct peer *server;
static struct buffer recording;
static struct buffer last_lease;
static bool answers_view_with_lease;

const unsigned fuzz_usual_runs = 8000;

static void record(const void *bytes, size_t length)
{
	require(buffer_append(&recording, bytes, length) == RPKV_OK);
}

/* The small pool's segments are below the format's minimum. Its first keeps its place. */
static int show(void *context, struct view *view, struct view_extras *extras)
{
	struct superblock *super = &view->super;

	(void)context;
	if (extras != NULL) {
		extras->change_counts_key[0] = REGION_CHANGE_COUNTS;
		extras->change_count_bits = server->session.store->table.change_count_bits;
	}
	view->table_key[0] = REGION_TABLE;
	view->pool_key[0] = REGION_POOL;
	super->pool_bytes = RPKV_MIN_POOL_SIZE;
	super->max_value = RPKV_DEFAULT_MAX_VALUE;
	require(layout_choose_segment(super->pool_bytes, super->max_value, &super->segment_bytes) ==
	        RPKV_OK);
	super->checksum = checksum_of(super, offsetof(struct superblock, checksum));
	return RPKV_OK;
}

static int expose(void *context, const struct store *store, const struct segment *segment,
                  bool ahead, void **exposure)
{
	(void)context;
	(void)ahead;
	*exposure = store->segments[segment->number].base + segment->tail;
	return RPKV_OK;
}

static int grant(void *context, void *exposure, uint8_t key[REGION_KEY_BYTES])
{
	const uint32_t offset =
		(uint32_t)((uint8_t *)exposure - server->session.store->layout.base);

	(void)context;
	memset(key, 0, REGION_KEY_BYTES);
	memcpy(key + LEASE_OFFSET_IN_KEY, &offset, sizeof(offset));
	return RPKV_OK;
}

static void release(void *exposure)
{
	(void)exposure;
}

static int connect_link(const struct address *address, const struct secret *secret,
                        uint32_t attempt, struct link **link)
{
	(void)address;
	(void)secret;
	(void)attempt;
	if (server == NULL && script.length == 0)
		return fail(RPKV_DENIED, "the input has ended");
	*link = must_have(malloc(sizeof(**link)));
	**link = (struct link){&tcp_transport, {{.fd = -1}, {.fd = -1}}, .epoll_fd = -1};
	last_ticket = 0;
	return RPKV_OK;
}

static int establish(struct link *link)
{
	(void)link;
	return RPKV_OK;
}

static int send_bytes(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	(void)link;
	touch(bytes, length);
	*sent = length;
	if (server == NULL)
		return RPKV_OK;
	require(buffer_append(&server->requests, bytes, length) == RPKV_OK);
	require(peer_exchange(server) == RPKV_OK);
	return RPKV_OK;
}

static size_t record_replies(uint8_t *bytes)
{
	uint16_t length = 0;

	while (buffer_length(&server->session.out) > 0) {
		const uint8_t *reply = peer_reply(server);

		if (frame_at(reply).type == FRAME_LEASE) {
			buffer_clear(&last_lease);
			require(buffer_append(&last_lease, reply, frame_at(reply).length) ==
			        RPKV_OK);
		}
		for (int i = 0;
		     i < 2 && frame_at(reply).type == FRAME_VIEW && answers_view_with_lease; i++) {
			const uint16_t lease_bytes = (uint16_t)buffer_length(&last_lease);

			record(&lease_bytes, sizeof(lease_bytes));
			record(buffer_data(&last_lease), lease_bytes);
		}
		memcpy(bytes + length, reply, frame_at(reply).length);
		length = (uint16_t)(length + frame_at(reply).length);
	}
	record(&length, sizeof(length));
	record(bytes, length);
	return length;
}

static int receive_bytes(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	uint16_t length;

	(void)link;
	*received = 0;
	if (server != NULL)
		*received = record_replies(bytes);
	else if (input_take(&script, &length, sizeof(length)) == 0 || length == CONNECTION_LOST)
		return fail(RPKV_IO, "the server closed the connection");
	else
		*received = input_take(&script, bytes, min_u64(length, capacity));
	return RPKV_OK;
}

static bool arm(struct link *link, bool blocked)
{
	(void)link;
	(void)blocked;
	return true;
}

static void woken(struct link *link)
{
	(void)link;
}

static void close_link(struct link *link)
{
	free(link);
}

static int attach(struct link *link, const struct region_key *key, struct window **window)
{
	(void)link;
	if (key->bytes[0] > REGION_CHANGE_COUNTS)
		return fail(key->bytes[0] % 2 == 0 ? RPKV_FENCED : RPKV_UNSUPPORTED, "no such key");

	struct named_window *named = must_have(malloc(sizeof(*named)));

	*named = (struct named_window){{.length = WINDOW_BYTES}, key->bytes[0], 0};
	memcpy(&named->lease_offset, key->bytes + LEASE_OFFSET_IN_KEY, sizeof(named->lease_offset));
	*window = &named->window;
	return RPKV_OK;
}

static void detach(struct link *link, struct window *window)
{
	(void)link;
	free(window);
}

static int write_window(struct link *link, struct window *window, uint64_t offset,
                        const void *bytes, size_t length, size_t *taken)
{
	(void)link;
	require(offset <= window->length && length <= window->length - offset);
	touch(bytes, length);
	if (server != NULL)
		memcpy(server->session.store->layout.base +
		               ((struct named_window *)window)->lease_offset + offset,
		       bytes, length);
	*taken = length;
	return RPKV_OK;
}

static int flush_window(struct link *link, struct window *window, uint64_t *ticket)
{
	(void)link;
	touch(window, sizeof(*window));
	*ticket = ++last_ticket;
	return RPKV_OK;
}

static int read_window(struct link *link, struct window *window, uint64_t offset, void *bytes,
                       size_t length, size_t *taken, uint64_t *ticket)
{
	(void)link;
	require(offset <= window->length && length <= window->length - offset);
	if (server == NULL) {
		input_take(&script, bytes, length);
	} else {
		const struct store *store = server->session.store;
		const uint8_t name = ((struct named_window *)window)->name;
		const uint8_t *base =
			name == REGION_TABLE ? (const uint8_t *)store->table.shards
			: name == REGION_POOL
				? store->layout.base
				: (const uint8_t *)(uintptr_t)store->table.change_counts;

		record(memcpy(bytes, base + offset, length), length);
	}
	*taken = length;
	*ticket = ++last_ticket;
	return RPKV_OK;
}

static int completed(struct link *link, uint64_t *ticket)
{
	(void)link;
	*ticket = last_ticket;
	return RPKV_OK;
}

static const struct one_sided scripted_access = {.attach = attach,
                                                 .detach = detach,
                                                 .write = write_window,
                                                 .flush = flush_window,
                                                 .read = read_window,
                                                 .completed = completed};

const struct transport tcp_transport = {.one_sided = &scripted_access,
                                        .connect = connect_link,
                                        .establish = establish,
                                        .send = send_bytes,
                                        .receive = receive_bytes,
                                        .arm = arm,
                                        .woken = woken,
                                        .close = close_link};

/* Defined so that transport/tcp/tcp.c stays out of the link. */
const struct transport plain_tcp_transport = {0};

/* The real server must satisfy every call, or the seeds would be poor ones. */
static bool succeeded(int status)
{
	require(status == RPKV_OK || (server == NULL && rpkv_errmsg()[0] != '\0'));
	return status == RPKV_OK;
}

static void count_result(void *context, const rpkv_result *result)
{
	if (succeeded(result->status))
		touch(result->value, result->value_len);
	++*(size_t *)context;
}

static void observe(void *context, const rpkv_progress *progress)
{
	(void)context;
	if (progress->key != NULL)
		touch(progress->key, progress->key_len);
}

static void pipeline(rpkv *db)
{
	size_t submitted = 0;
	size_t answered = 0;

	submitted += succeeded(rpkv_submit_append(db, "b", 1, "2", 1, count_result, &answered));
	submitted += succeeded(rpkv_submit_put(db, "c", 1, "3", 1, count_result, &answered));
	submitted += succeeded(rpkv_submit_get(db, "b", 1, count_result, &answered));
	submitted += succeeded(rpkv_submit_delete(db, "c", 1, count_result, &answered));
	while (rpkv_pending(db) > 0)
		require(rpkv_poll(db, -1) == RPKV_OK);
	require(answered == submitted);
}

/* The buffer is an allocation of its own, so that writing past it is seen. */
static void get_into(rpkv *db, size_t capacity)
{
	rpkv_buffer buffer = {must_have(malloc(capacity)), capacity};
	rpkv_item item = {.key = "a", .key_len = 1};
	size_t length;

	if (succeeded(rpkv_get_into(db, "a", 1, buffer.data, capacity, &length)))
		touch(buffer.data, length);
	if (succeeded(rpkv_read_into(db, &item, &buffer, 1)) && item.status == RPKV_OK)
		touch(item.value, item.value_len);
	free(buffer.data);
}

/* Enough to ask for leases ahead, and to move on. */
static void fill_leases(rpkv *db)
{
	static const char value[SMALL_MAX_VALUE];

	for (size_t bytes = 0; bytes < 2 * SMALL_SEGMENT_BYTES; bytes += sizeof(value))
		succeeded(rpkv_append(db, "d", 1, value, sizeof(value)));
}

static void walk(rpkv *db)
{
	rpkv_cursor *cursor;
	rpkv_item item;

	if (!succeeded(rpkv_cursor_open(db, "", 0, RPKV_CURSOR_SNAPSHOT, &cursor)))
		return;
	for (int i = 0; i < MOST_STEPS && rpkv_cursor_next(cursor, &item) == RPKV_OK; i++) {
		touch(item.key, item.key_len);
		touch(item.value, item.value_len);
	}
	rpkv_cursor_close(cursor);
}

static void walk_in_order_and_follow(rpkv *db)
{
	rpkv_follower *follower = NULL;
	rpkv_cursor *cursor = NULL;
	rpkv_event event;
	rpkv_item item;

	if (succeeded(rpkv_cursor_open_range(db, NULL, 0, &cursor)))
		for (int i = 0; i < MOST_STEPS && rpkv_cursor_next(cursor, &item) == RPKV_OK; i++)
			require(item.key_len <= RPKV_MAX_KEY);
	rpkv_cursor_close(cursor);
	if (!succeeded(rpkv_keep_history(db, 9000)) ||
	    !succeeded(rpkv_follow(db, NULL, 0, RPKV_FROM_NOW, &follower)))
		return;
	succeeded(rpkv_put(db, "e", 1, "5", 1));
	for (int i = 0; i < MOST_STEPS && rpkv_follower_next(follower, 0, &event) == RPKV_OK; i++)
		require(event.key_len <= RPKV_MAX_KEY);
	rpkv_follower_close(follower);
}

static void make_calls(uint8_t choice)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv_item items[] = {{.key = "a", .key_len = 1}, {.key = "absent", .key_len = 6}};
	rpkv_store_stats stats;
	const void *value;
	size_t length;
	rpkv *db;

	options.method = (enum rpkv_method)(choice % 3);
	options.reads = choice / 3 % 2 == 0 ? RPKV_READS_SERVED : RPKV_READS_ONE_SIDED;
	options.wait = RPKV_WAIT_SLEEP;
	options.queue_depth = 4;
	if (!succeeded(rpkv_open("tcp://127.0.0.1:1", &options, &db)))
		return;
	succeeded(rpkv_put(db, "a", 1, "1", 1));
	if (succeeded(rpkv_get(db, "a", 1, &value, &length)))
		touch(value, length);
	get_into(db, 1);
	pipeline(db);
	fill_leases(db);
	succeeded(rpkv_sync(db));
	if (succeeded(rpkv_read(db, items, COUNT_OF(items))) && items[0].status == RPKV_OK)
		touch(items[0].value, items[0].value_len);
	walk(db);
	succeeded(rpkv_stats(db, &stats, sizeof(stats)));
	succeeded(rpkv_check(db, observe, NULL));
	walk_in_order_and_follow(db);
	rpkv_close(db);
}

void fuzz_one(struct input input)
{
	uint8_t choice;

	script = input;
	input_take(&script, &choice, sizeof(choice));
	make_calls(choice);
}

void fuzz_make_seeds(void)
{
	for (uint8_t choice = 0; choice < 18; choice++) {
		struct store *store;
		struct peer peer;

		/*
		 * The second six slip in replies of the wrong kind; the third have change counts.
		 */
		const struct store_options options = {.read_across_nic = choice >= 12};

		answers_view_with_lease = choice / 6 == 1;
		require(engine_open(&arena_format()->layout, options, &store) == RPKV_OK);
		require(peer_open(&peer, store) == RPKV_OK);

		/* A fresh session, for the handle to greet. */
		struct session_host host = peer.session.host;

		host.show = show;
		host.access = (struct lease_access){&peer, expose, grant, release, NULL};
		session_close(&peer.session);
		session_open(&peer.session, store, &host);
		server = &peer;
		record(&choice, sizeof(choice));
		make_calls(choice);
		seed_bytes(buffer_data(&recording), buffer_length(&recording));
		buffer_free(&recording);
		server = NULL;
		peer_close(&peer);
		engine_close(store);
	}
	buffer_free(&last_lease);
}
