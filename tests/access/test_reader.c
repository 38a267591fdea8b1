/* Every request, from a session whose secret may only read. */
#include "kv/session/clients.h"
#include "tests/unit/rig.h"

/* All of these only read, or have no effect at all. */
static bool is_harmless(uint8_t type)
{
	static const uint8_t harmless[] = {
		FRAME_GET,      FRAME_READ,  FRAME_SCAN, FRAME_RANGE, FRAME_CHECK, FRAME_FOLLOW,
		FRAME_SNAPSHOT, FRAME_STATS, FRAME_SYNC, FRAME_TALLY, FRAME_WHERE, FRAME_CLIENTS};

	return memchr(harmless, type, sizeof(harmless)) != NULL;
}

static const uint8_t *greet_as_reader(struct peer *reader, const struct rig *rig,
                                      struct hello hello)
{
	struct {
		struct hello hello;
		char name[8];
	} greeting = {hello, "writer"};
	struct session_host host = rig->peer.session.host;

	host.access.context = reader;
	*reader = (struct peer){0};
	session_open(&reader->session, rig->store, &host);
	client_admit(&reader->session, 1, true);
	greeting.hello.protocol = PROTOCOL_VERSION;
	greeting.hello.format = RECORD_FORMAT;
	return peer_ask(reader, FRAME_HELLO, &greeting, sizeof(greeting));
}

static void every_other_request_is_refused_and_changes_no_byte(void **state)
{
	struct rig *rig = *state;
	uint8_t *before = must_have(malloc(sizeof(rig->memory)));
	_Alignas(8) uint8_t payload[256] = {0};
	struct peer reader;

	assert_int_equal(write_now(&rig->peer, "key", "old"), RPKV_OK);
	memcpy(before, rig->memory, sizeof(rig->memory));
	for (unsigned type = FRAME_WRITE; type <= UINT8_MAX; type++) {
		assert_int_equal(
			frame_at(greet_as_reader(&reader, rig, (struct hello){.handle_id = 1}))
				.status,
			RPKV_OK);

		const int status = frame_at(peer_ask(&reader, (enum frame_type)type, payload,
		                                     build_record(payload, "key", "new", 0)))
		                           .status;

		if (!is_harmless((uint8_t)type))
			assert_int_equal(status,
			                 type == FRAME_VIEW ? RPKV_UNSUPPORTED : RPKV_DENIED);
		assert_null(reader.window);
		peer_close(&reader);
	}
	assert_memory_equal(before, rig->memory, sizeof(rig->memory));
	free(before);
}

static void a_readers_greeting_fences_nobody_and_gets_no_offer(void **state)
{
	struct rig *rig = *state;
	struct hello twin = {.handle_id = rig->peer.session.handle_id, .connection = 9};
	struct welcome welcome;
	struct peer reader;

	assert_true(frame_payload(greet_as_reader(&reader, rig, twin), &welcome, sizeof(welcome)));
	assert_int_equal(welcome.flags & (WELCOME_LEASES | WELCOME_APM), 0);
	assert_int_equal(write_now(&rig->peer, "key", "value"), RPKV_OK);
	assert_int_equal(read_expecting(&reader, "key", "value"), RPKV_OK);
	peer_close(&reader);
	twin.name_length = 6;
	assert_int_equal(frame_at(greet_as_reader(&reader, rig, twin)).status, RPKV_DENIED);
	peer_close(&reader);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(every_other_request_is_refused_and_changes_no_byte),
		RIG_TEST(a_readers_greeting_fences_nobody_and_gets_no_offer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
