/* Sessions that compete for a name or for leases. */
#include "tests/unit/rig.h"

static int greet_named(struct peer *peer, struct store *store, uint32_t needs)
{
	static const struct medium tmpfs = {.kind = RPKV_MEDIUM_TMPFS};
	const struct session_host host = {.medium = &tmpfs, .apm_refusal = "no", .wake = peer_wake};
	const struct {
		struct hello hello;
		char name[8];
	} greeting = {{.protocol = PROTOCOL_VERSION,
	               .format = RECORD_FORMAT,
	               .handle_id = (uintptr_t)peer,
	               .name_length = 3,
	               .needs = needs},
	              "log"};

	*peer = (struct peer){0};
	session_open(&peer->session, store, &host);
	return frame_at(peer_ask(peer, FRAME_HELLO, &greeting, sizeof(greeting))).status;
}

static void a_standby_whose_needs_are_not_met_fences_nobody(void **state)
{
	struct rig *rig = *state;
	const uint32_t needs[] = {WELCOME_APM, WELCOME_SURVIVES_POWER_LOSS, 0};
	struct peer primary;
	struct peer standby;

	assert_int_equal(greet_named(&primary, rig->store, 0), RPKV_OK);
	for (size_t i = 0; i < COUNT_OF(needs); i++) {
		assert_int_equal(greet_named(&standby, rig->store, needs[i]), RPKV_OK);
		assert_int_equal(write_now(&primary, "a", "b"),
		                 needs[i] != 0 ? RPKV_OK : RPKV_FENCED);
		peer_close(&standby);
	}
	peer_close(&primary);
}

static int ask_for_lease(struct peer *peer, uint32_t flags)
{
	const struct lease_ask ask = {64, LEASE_APPENDS | flags};

	return frame_at(peer_ask(peer, FRAME_LEASE, &ask, sizeof(ask))).status;
}

static void a_write_takes_back_a_lease_that_was_never_used(void **state)
{
	struct rig *rig = *state;
	struct peer readers[SMALL_SEGMENTS];
	size_t count = 0;

	do
		assert_int_equal(peer_open(&readers[count], rig->store), RPKV_OK);
	while (ask_for_lease(&readers[count++], LEASE_AHEAD) == RPKV_OK);
	rig->plain.now_ms += 1000;
	assert_int_equal(ask_for_lease(&rig->peer, LEASE_AHEAD), RPKV_BUSY);
	assert_int_equal(ask_for_lease(&rig->peer, 0), RPKV_OK);
	while (count > 0)
		peer_close(&readers[--count]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_standby_whose_needs_are_not_met_fences_nobody),
		RIG_TEST(a_write_takes_back_a_lease_that_was_never_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
