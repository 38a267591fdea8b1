/* A peer that stalls or oversteps its lease is dropped, and the others go on meanwhile. */
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/wait.h"
#include "kv/wire/message.h"
#include "tests/faults/checks.h"
#include "tests/faults/host.h"
#include "tests/faults/inject.h"
#include "tests/support/need_tmpfs.h"
#include "transport/transport.h"

#define STALL_NS (30 * NS_PER_S)
#define HANG_SECONDS 60

static struct scratch scratch;
static struct host host;
static rpkv *bystander;
static struct link *peer;

static void peer_send(const void *bytes, size_t length)
{
	for (size_t done = 0, sent = 0; done < length; done += sent)
		expect_ok(peer->transport->send(peer, (const uint8_t *)bytes + done, length - done,
		                                &sent));
}

static void peer_ask(enum frame_type type, const void *payload, size_t length)
{
	struct buffer frame = {0};

	expect_ok(frame_append(&frame, type, payload, length));
	peer_send(buffer_data(&frame), buffer_length(&frame));
	buffer_free(&frame);
}

static int peer_receive(void *bytes, size_t length)
{
	int status = RPKV_OK;

	for (size_t done = 0, got = 0; done < length && status == RPKV_OK; done += got) {
		status = peer->transport->receive(peer, (uint8_t *)bytes + done, length - done,
		                                  &got);
		if (status == RPKV_OK && got == 0)
			link_sleep(peer, false, NEVER);
	}
	return status;
}

/* Keeps the payload's first `length` bytes. */
static void peer_expect(enum frame_type type, void *payload, size_t length)
{
	uint8_t bytes[KIB];
	struct frame frame;

	expect_ok(peer_receive(&frame, sizeof(frame)));
	assert_true(frame.type == type && frame.status == RPKV_OK);
	assert_in_range(frame.length, sizeof(frame) + length, sizeof(bytes));
	expect_ok(peer_receive(bytes, frame.length - sizeof(frame)));
	memcpy(payload, bytes, length);
}

static void peer_connect(void)
{
	const struct secret none = {0};
	const struct transport *transport = NULL;
	struct address address;
	int status;

	expect_ok(parse_address(rpkv_server_address(host.server, 0), &address));
	expect_ok(transport_find(address.scheme, &transport));
	expect_ok(transport->connect(&address, &none, 0, &peer));
	while ((status = transport->establish(peer)) == RPKV_AGAIN)
		link_sleep(peer, false, NEVER);
	expect_ok(status);
}

static void peer_greet_with(uint32_t abilities)
{
	static uint64_t handles;
	const struct hello hello = {.protocol = PROTOCOL_VERSION,
	                            .format = RECORD_FORMAT,
	                            .handle_id = ++handles,
	                            .connection = 1,
	                            .abilities = abilities};
	struct welcome welcome;

	peer_connect();
	peer_ask(FRAME_HELLO, &hello, sizeof(hello));
	peer_expect(FRAME_HELLO, &welcome, sizeof(welcome));
}

static void peer_greet(void)
{
	peer_greet_with(0);
}

/* Reads whatever was under way, up to the end of the link. */
static void peer_expect_end(void)
{
	static uint8_t ignored[64 * KIB];
	int status;

	while ((status = peer_receive(ignored, sizeof(ignored))) == RPKV_OK)
		continue;
	expect_status(status, RPKV_IO);
	link_close(peer);
	peer = NULL;
}

static void start(void **state, const char *reason)
{
	alarm(HANG_SECONDS);
	need_tmpfs(&scratch);
	host = (struct host){.awaited = reason};
	expect_ok(host_start(&host, scratch.pool, *state));
	expect_ok(rpkv_open(rpkv_server_address(host.server, 0), NULL, &bystander));
}

static int stop(void **state)
{
	(void)state;
	link_close(peer);
	peer = NULL;
	rpkv_close(bystander);
	bystander = NULL;
	host_stop(&host);
	scratch_remove(&scratch);
	return 0;
}

/* The bystander writes and reads on its first connection. Returns the server's state. */
static rpkv_store_stats bystander_works(void)
{
	static uint64_t counter;
	rpkv_store_stats stats;
	rpkv_handle_counters paths;
	const void *value;
	size_t length;

	counter++;
	expect_ok(rpkv_put(bystander, "count", 5, &counter, sizeof(counter)));
	expect_ok(rpkv_get(bystander, "count", 5, &value, &length));
	assert_int_equal(length, sizeof(counter));
	assert_memory_equal(value, &counter, length);
	expect_ok(rpkv_stats(bystander, &stats, sizeof(stats)));
	rpkv_counters(bystander, &paths, sizeof(paths));
	assert_int_equal(paths.reconnects, 0);
	return stats;
}

/* Ages the clock only between the bystander's calls, whose own deadlines it would pass. */
static void expect_drop_in_time(void)
{
	for (int i = 0; i < 100; i++)
		assert_int_equal(bystander_works().connections, 2);
	for (uint64_t waited_ns = 0; bystander_works().connections == 2; waited_ns += NS_PER_S) {
		assert_true(waited_ns < 2 * STALL_NS);
		inject_time(NS_PER_S);
		wait_until(clock_now_ns() + NS_PER_MS);
	}
	assert_int_equal(host.sightings, 1);
	peer_expect_end();
	assert_int_equal(bystander_works().connections, 1);
}

static void no_greeting(void **state)
{
	start(state, "did not finish its greeting");
	peer_connect();
	expect_drop_in_time();
}

static void another_protocol(void **state)
{
	const struct hello hello = {.protocol = PROTOCOL_VERSION + 1};
	struct frame reply;
	char *page = NULL;

	start(state, "upgrade the older");
	peer_connect();
	peer_ask(FRAME_HELLO, &hello, sizeof(hello));
	expect_ok(peer_receive(&reply, sizeof(reply)));
	expect_status(reply.status, RPKV_UNSUPPORTED);
	assert_int_equal(host.sightings, 1);
	expect_ok(rpkv_server_metrics(host.server, &page));
	assert_non_null(strstr(page, "reason=\"version\"} 1\n"));
	free(page);
}

static void half_a_header(void **state)
{
	const struct frame frame = {.length = sizeof(frame), .type = FRAME_STATS};

	start(state, "stopped in the middle of a request");
	peer_greet();
	peer_send(&frame, sizeof(frame) / 2);
	expect_drop_in_time();
}

static void half_a_frame(void **state)
{
	const struct frame half[32] = {{.length = 2 * sizeof(half), .type = FRAME_WRITE}};

	start(state, "stopped in the middle of a request");
	peer_greet();
	peer_send(half, sizeof(half));
	expect_drop_in_time();
}

static void never_reading(void **state)
{
	static const uint8_t value[RPKV_DEFAULT_MAX_VALUE];
	const struct {
		struct frame frame;
		char key[8];
	} get = {{.length = sizeof(get), .type = FRAME_GET, .detail = 5}, "large"};

	start(state, "does not read its replies");
	expect_ok(rpkv_put(bystander, get.key, get.frame.detail, value, sizeof(value)));
	peer_greet();
	for (int i = 0; i < 256; i++)
		peer_send(&get, sizeof(get));
	expect_drop_in_time();
}

static void a_commit_without_a_lease(void **state)
{
	const struct commit_request request = {.end = 64};

	start(state, "dropped a client");
	peer_greet();
	peer_ask(FRAME_COMMIT, &request, sizeof(request));
	peer_expect_end();
	assert_int_equal(host.sightings, 1);
	assert_int_equal(bystander_works().keys, 1);
}

static struct lease_offer peer_take_lease(uint32_t abilities)
{
	const struct lease_ask ask = {.bytes = KIB};
	struct lease_offer offer;

	peer_greet_with(abilities);
	peer_ask(FRAME_LEASE, &ask, sizeof(ask));
	peer_expect(FRAME_LEASE, &offer, sizeof(offer));
	return offer;
}

static void a_range_outside_the_lease(void **state)
{
	start(state, "named a range");

	const rpkv_store_stats before = bystander_works();

	for (unsigned i = 0; i < 8; i++) {
		const struct lease_offer offer = peer_take_lease(0);
		const uint32_t ends[] = {offer.start + 64, offer.start + offer.room + 8,
		                         (uint32_t)before.segment_bytes + 8, UINT32_MAX};
		const struct commit_request request = {ends[i / 2], i % 2};

		peer_ask(FRAME_COMMIT, &request, sizeof(request));
		peer_expect_end();
		assert_int_equal(host.sightings, i + 1);

		const rpkv_store_stats after = bystander_works();

		assert_int_equal(after.keys, before.keys);
		assert_int_equal(after.client_leases, before.client_leases);
	}
	expect_ok(rpkv_check(bystander, NULL, NULL));
}

/* Across a NIC, the refusal could be lost with a link that the server closes at once. */
static void a_refused_range_leaves_time_to_read_why(void **state)
{
	const struct commit_request request = {.end = UINT32_MAX};
	struct frame refusal;

	start(state, "named a range");
	peer_take_lease(HELLO_ANSWERS_RECALLS);

	const uint64_t asked_at_ns = clock_now_ns();

	peer_ask(FRAME_COMMIT, &request, sizeof(request));
	expect_ok(peer_receive(&refusal, sizeof(refusal)));
	assert_int_equal(refusal.type, FRAME_COMMIT);
	assert_int_equal(refusal.status, RPKV_INVALID);
	/* It is ignored from now on, so this earns no second line in the log. */
	peer_ask(FRAME_COMMIT, &request, sizeof(request));
	peer_expect_end();
	assert_true(clock_now_ns() - asked_at_ns >= NS_PER_S);
	assert_int_equal(host.sightings, 1);
	assert_int_equal(bystander_works().connections, 1);
}

#define OVER(scheme, test) ((struct CMUnitTest){#test "_over_" #scheme, test, NULL, stop, scheme})

int main(void)
{
	static char tcp[] = ANY_TCP_PORT;
	char *const shm = scratch.shm_address;
	const struct CMUnitTest tests[] = {
		OVER(tcp, no_greeting),
		OVER(shm, no_greeting),
		OVER(tcp, another_protocol),
		OVER(tcp, half_a_header),
		OVER(shm, half_a_header),
		OVER(tcp, half_a_frame),
		OVER(shm, half_a_frame),
		OVER(tcp, never_reading),
		OVER(shm, never_reading),
		OVER(tcp, a_commit_without_a_lease),
		OVER(shm, a_commit_without_a_lease),
		OVER(shm, a_range_outside_the_lease),
		OVER(shm, a_refused_range_leaves_time_to_read_why),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
