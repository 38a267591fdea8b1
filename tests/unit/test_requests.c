/* A malformed request drops its own session, changes nothing, and leaves the others working. */
#include "client/reply.h"
#undef fail /* cmocka has its own */
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"

static void assert_dropped_alone(struct rig *rig, struct peer *offender)
{
	struct commit_queue queue;

	/* The offence falls in a commit that already holds another session's write. */
	commit_queue_open(&queue, rig->store);
	queue_write(&rig->peer, "bystander", "served");
	assert_int_equal(peer_execute(&rig->peer, &queue), RPKV_OK);

	const int status = peer_execute(offender, &queue);

	commit_queue_drain(&queue);
	commit_queue_close(&queue);
	peer_close(offender);
	assert_int_equal(status, RPKV_INVALID);
	assert_int_equal(next_status(&rig->peer), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "bystander", "served"), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "key", ""), RPKV_NOT_FOUND);
}

static void malformed_frames(void **state)
{
	static const struct frame frames[] = {
		{0, FRAME_SYNC, 0, 0},  {12, FRAME_SYNC, 0, 0}, {UINT32_MAX - 7, FRAME_WRITE, 0, 0},
		{8, FRAME_WRITE, 0, 0}, {8, FRAME_GET, 0, 1},   {8, FRAME_COMMIT, 0, 0},
		{8, FRAME_LEASE, 0, 0}, {8, FRAME_HELLO, 0, 0},
	};
	struct rig *rig = *state;
	struct peer offender;

	for (size_t i = 0; i < COUNT_OF(frames); i++) {
		peer_open(&offender, rig->store);
		buffer_append(&offender.requests, &frames[i], sizeof(frames[i]));
		assert_dropped_alone(rig, &offender);
	}
}

static void malformed_records(void **state)
{
	static const struct {
		size_t offset;
		uint8_t flipped;
	} faults[] = {
		{offsetof(struct record, kind), RECORD_VALUE},
		{offsetof(struct record, kind), RECORD_VALUE ^ RECORD_LOST},
		{offsetof(struct record, kind), RECORD_VALUE ^ RECORD_TOMBSTONE},
		{offsetof(struct record, flags), RECORD_CONTINUES},
		{offsetof(struct record, flags), RECORD_INTERNAL},
		{offsetof(struct record, flags), 0x80},
		{offsetof(struct record, key_length) + 1, 0xff},
		{offsetof(struct record, value_length) + 3, 0xff},
		{offsetof(struct record, checksum), 1},
		{sizeof(struct record), 1},
	};
	struct rig *rig = *state;
	struct peer offender;
	uint8_t batch[256];

	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		const uint32_t first = build_record(batch, "key", "sound", RECORD_CONTINUES);
		const uint32_t second = build_record(batch + first, "other", "faulty", 0);

		batch[first + faults[i].offset] ^= faults[i].flipped;
		peer_open(&offender, rig->store);
		peer_queue(&offender, FRAME_WRITE, batch, first + second);
		assert_dropped_alone(rig, &offender);
	}
}

static void a_value_over_the_limit(void **state)
{
	struct rig *rig = *state;
	struct peer offender;
	char value[SMALL_MAX_VALUE + 2] = "";

	memset(value, 'v', SMALL_MAX_VALUE);
	assert_int_equal(write_now(&rig->peer, "largest", value), RPKV_OK);
	value[SMALL_MAX_VALUE] = 'v';
	peer_open(&offender, rig->store);
	queue_write(&offender, "key", value);
	assert_dropped_alone(rig, &offender);
}

static void a_commit_without_a_lease(void **state)
{
	const struct commit_request request = {64, 0};
	struct rig *rig = *state;
	struct peer offender;

	peer_open(&offender, rig->store);
	peer_queue(&offender, FRAME_COMMIT, &request, sizeof(request));
	assert_dropped_alone(rig, &offender);
}

struct lease_case {
	int64_t end_error;
	uint64_t nonce_error;
	uint8_t flags;
};

/* Takes a lease, puts "key" in it and queues the commit, with the case's errors. */
static void queue_lease_put(struct rig *rig, struct peer *peer, struct lease_case errors)
{
	const struct lease_ask ask = {256, 0};
	struct lease_offer offer = {0};
	struct record header;

	peer_open(peer, rig->store);
	assert_true(frame_payload(peer_ask(peer, FRAME_LEASE, &ask, sizeof(ask)), &offer,
	                          sizeof(offer)));

	uint8_t *record = (uint8_t *)must_have(peer->window) + offer.start;
	const uint32_t end = offer.start + build_record(record, "key", "value", errors.flags);
	const struct commit_request request = {(uint32_t)(end + errors.end_error), 0};

	memcpy(&header, record, sizeof(header));
	record_bind_to_lease(&header, record_key(&header, record, rig->store->seed).hash,
	                     offer.nonce + errors.nonce_error, offer.start);
	memcpy(record, &header, sizeof(header));
	peer_queue(peer, FRAME_COMMIT, &request, sizeof(request));
}

static void ranges_that_are_not_the_leases_records(void **state)
{
	static const struct lease_case cases[] = {
		{.end_error = -8},
		{.end_error = 1},
		{.end_error = 8},
		{.end_error = SMALL_SEGMENT_BYTES},
		{.end_error = INT32_MAX},
		{.nonce_error = 1},
		{.flags = RECORD_CONTINUES},
		{.flags = RECORD_INTERNAL},
	};
	struct rig *rig = *state;
	struct peer client;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		queue_lease_put(rig, &client, cases[i]);
		assert_dropped_alone(rig, &client);
	}
	rig_close(rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "key", ""), RPKV_NOT_FOUND);

	/* With no error, the same steps succeed. */
	queue_lease_put(rig, &client, (struct lease_case){0});
	assert_int_equal(peer_exchange(&client), RPKV_OK);
	assert_int_equal(next_status(&client), RPKV_OK);
	peer_close(&client);
	assert_int_equal(read_expecting(&rig->peer, "key", "value"), RPKV_OK);
}

static bool meddling;

/* The client rewrites the header once the engine has checked it. */
WRAP(bool, record_body_is_intact, const struct record *header, const uint8_t *record)
{
	const bool intact = REAL(record_body_is_intact)(header, record);

	if (meddling)
		memset((void *)(uintptr_t)(record + offsetof(struct record, value_length)), 0x7f,
		       6);
	return intact;
}

static void a_length_is_never_read_twice(void **state)
{
	struct rig *rig = *state;
	struct lease_offer offer;
	struct record header;

	assert_true(frame_payload(peer_ask(&rig->peer, FRAME_LEASE, &(struct lease_ask){64, 0},
	                                   sizeof(struct lease_ask)),
	                          &offer, sizeof(offer)));

	uint8_t *record = rig->peer.window + offer.start;
	const struct commit_request request = {
		offer.start + build_record(record, "key", "value", 0), false};

	memcpy(&header, record, sizeof(header));
	record_bind_to_lease(&header, key_of("key", 3, rig->store->seed).hash, offer.nonce,
	                     offer.start);
	memcpy(record, &header, sizeof(header));
	meddling = true;
	assert_int_equal(
		frame_at(peer_ask(&rig->peer, FRAME_COMMIT, &request, sizeof(request))).status,
		RPKV_OK);
	meddling = false;
	assert_int_equal(rig->peer.session.sender.chain->leases[0].segment->tail, request.end);
	assert_int_equal(read_expecting(&rig->peer, "key", "value"), RPKV_OK);
}

static void a_failed_reply_without_a_text_is_still_explained(void **state)
{
	const struct frame reply = {sizeof(reply), FRAME_SYNC, RPKV_BUSY, 0};

	(void)state;
	assert_int_equal(reply_status((const uint8_t *)&reply), RPKV_BUSY);
	assert_non_null(strstr(rpkv_errmsg(), rpkv_strerror(RPKV_BUSY)));
}

static int decode_item(int status, bool keyless, struct item fields)
{
	struct buffer reply = {0};
	rpkv_item item;

	assert_non_null(item_append(&reply, status, fields, (const uint8_t *)"kv"));
	if (keyless)
		item_mark_keyless(&reply, 0);

	struct items items = {buffer_data(&reply), buffer_data(&reply) + buffer_length(&reply)};
	const int outcome = decode_next_item(&items, (struct destination){0}, &item);

	buffer_free(&reply);
	return outcome;
}

static void an_item_that_contradicts_itself_is_refused(void **state)
{
	(void)state;
	assert_int_equal(decode_item(RPKV_OK, false, (struct item){.key_length = 1}), RPKV_OK);
	assert_int_equal(decode_item(RPKV_CORRUPT, true, (struct item){0}), RPKV_OK);
	assert_int_equal(decode_item(RPKV_CORRUPT, true, (struct item){.key_length = 1}), RPKV_IO);
	assert_int_equal(decode_item(RPKV_OK, true, (struct item){0}), RPKV_IO);
	assert_int_equal(decode_item(RPKV_NOT_FOUND, false, (struct item){.value_length = 1}),
	                 RPKV_IO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_reply_without_a_text_is_still_explained),
		cmocka_unit_test(an_item_that_contradicts_itself_is_refused),
		RIG_TEST(malformed_frames),
		RIG_TEST(malformed_records),
		RIG_TEST(a_value_over_the_limit),
		RIG_TEST(a_length_is_never_read_twice),
		RIG_TEST(a_commit_without_a_lease),
		RIG_TEST(ranges_that_are_not_the_leases_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
