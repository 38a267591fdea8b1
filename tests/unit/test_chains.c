/* A client's chain of leases: the order in which it is stamped, and when it may be taken back. */
#include "kv/engine/engine.h"
#include "kv/log/space.h"
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"

static struct lease_chain *chain_of(const struct peer *peer)
{
	return peer->session.sender.chain;
}

static int ask(struct peer *peer, uint32_t flags)
{
	const struct lease_ask ask = {64, flags};

	return frame_at(peer_ask(peer, FRAME_LEASE, &ask, sizeof(ask))).status;
}

/* Writes the first append of one of the chain's leases. */
static void land_append(struct rig *rig, uint32_t lease, const char *value)
{
	const struct segment *segment = chain_of(&rig->peer)->leases[lease].segment;
	uint8_t *record = segment->base + segment->tail;
	struct record header;

	build_record(record, "key", value, RECORD_APPEND);
	memcpy(&header, record, sizeof(header));
	record_bind_to_lease(&header, key_of("key", 3, rig->store->seed).hash,
	                     segment->stored.lease_nonce, segment->tail);
	memcpy(record, &header, sizeof(header));
}

/* The second lease gets the lower segment, so that the segments' own order is the wrong one. */
static void take_two_leases(struct rig *rig)
{
	struct segment *lowest = space_take(rig->store, (struct space_need){0});

	assert_int_equal(ask(&rig->peer, LEASE_APPENDS), RPKV_OK);
	space_return(rig->store, lowest);
	assert_int_equal(ask(&rig->peer, LEASE_NEXT), RPKV_OK);
	assert_ptr_equal(chain_of(&rig->peer)->leases[1].segment, lowest);
}

static void recovery_stamps_a_chain_in_order(void **state)
{
	static uint8_t at_the_crash[SMALL_POOL_BYTES];
	struct rig *rig = *state;

	take_two_leases(rig);
	land_append(rig, 0, "older");
	land_append(rig, 1, "newer");
	memcpy(at_the_crash, rig->memory, sizeof(at_the_crash));
	rig_close(rig);
	memcpy(rig->memory, at_the_crash, sizeof(at_the_crash));
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_int_equal(read_expecting(&rig->peer, "key", "newer"), RPKV_OK);
}

static struct rig *hurried;

/*
 * The client finishes its first lease and begins the second while the engine is reading the first.
 */
WRAP(int, tail_publish_appends, struct writer *writer, enum tail_reading reading,
     uint32_t most_bytes)
{
	const int status = REAL(tail_publish_appends)(writer, reading, most_bytes);

	if (hurried != NULL) {
		land_append(hurried, 0, "older");
		land_append(hurried, 1, "newer");
	}
	hurried = NULL;
	return status;
}

static void a_poll_passes_no_lease_that_may_still_grow(void **state)
{
	struct rig *rig = *state;

	take_two_leases(rig);
	hurried = rig;
	engine_tick(rig->store);
	assert_null(hurried);
	engine_tick(rig->store);
	assert_int_equal(read_expecting(&rig->peer, "key", "newer"), RPKV_OK);
}

static void a_move_closes_the_leases_before_it(void **state)
{
	struct rig *rig = *state;

	take_two_leases(rig);
	land_append(rig, 0, "older");

	uint64_t nonce = chain_of(&rig->peer)->leases[1].segment->stored.lease_nonce;

	peer_ask(&rig->peer, FRAME_MOVE, &nonce, sizeof(nonce));
	assert_int_equal(load_relaxed(&rig->store->client_leases), 1);
	assert_int_equal(read_expecting(&rig->peer, "key", "older"), RPKV_OK);
	nonce++;
	peer_queue(&rig->peer, FRAME_MOVE, &nonce, sizeof(nonce));
	assert_int_equal(peer_exchange(&rig->peer), RPKV_INVALID);
}

static void chains_give_back_all_their_credit(void **state)
{
	struct rig *rig = *state;
	const int64_t budget = load_relaxed(&rig->store->budget);

	assert_int_equal(ask(&rig->peer, LEASE_APPENDS), RPKV_OK);
	while (ask(&rig->peer, LEASE_NEXT) == RPKV_OK)
		assert_true(chain_of(&rig->peer)->count <= MOST_CHAINED_LEASES);
	assert_int_equal(load_relaxed(&rig->store->budget),
	                 budget - chain_of(&rig->peer)->count * chain_lease_price(rig->store));
	assert_true(chain_of(&rig->peer)->count > 1);
	lease_surrender(&rig->peer.session.sender, false);
	assert_int_equal(load_relaxed(&rig->store->budget), budget);
}

static void a_pool_of_format_1_has_no_chains(void **state)
{
	struct rig *rig = *state;
	const struct session_host host = rig->peer.session.host;
	const struct hello hello = {PROTOCOL_VERSION, RECORD_FORMAT, .handle_id = 1};
	const struct lease_ask next = {.flags = LEASE_NEXT};
	struct welcome welcome;

	for (uint32_t format = 2; format >= 1; format--) {
		rig->store->format = format;
		session_close(&rig->peer.session);
		session_open(&rig->peer.session, rig->store, &host);
		assert_true(frame_payload(peer_ask(&rig->peer, FRAME_HELLO, &hello, sizeof(hello)),
		                          &welcome, sizeof(welcome)));
		assert_int_equal((welcome.flags & WELCOME_LEASE_CHAINS) != 0, format == 2);
	}
	assert_int_equal(ask(&rig->peer, LEASE_APPENDS), RPKV_OK);
	peer_queue(&rig->peer, FRAME_LEASE, &next, sizeof(next));
	assert_int_equal(peer_exchange(&rig->peer), RPKV_INVALID);
}

static struct rig *across_nic;
static int disconnects;

/* Its last append lands just before the queue pair is gone. */
static void disconnect(void *context)
{
	(void)context;
	disconnects++;
	land_append(across_nic, 0, "last");
}

static void take_lease_across_nic(struct rig *rig, bool answers_recalls)
{
	across_nic = rig;
	disconnects = 0;
	rig->peer.session.host.access.disconnect = disconnect;
	rig->peer.session.sender.answers_recalls = answers_recalls;
	assert_int_equal(ask(&rig->peer, LEASE_APPENDS), RPKV_OK);
}

static void a_seized_lease_is_read_after_its_link_is_closed(void **state)
{
	struct rig *rig = *state;
	struct peer other;

	take_lease_across_nic(rig, true);
	atomic_store(&rig->peer.session.sender.barred, RPKV_FENCED);
	leases_evict_barred(rig->store);
	assert_int_equal(disconnects, 1);
	assert_int_equal(peer_open(&other, rig->store), RPKV_OK);
	assert_int_equal(read_expecting(&other, "key", "last"), RPKV_OK);
	peer_close(&other);
}

/* Returns what the client is told. Its lease is still there for a last append. */
static const uint8_t *run_low_on_budget(struct rig *rig)
{
	const int64_t budget = atomic_exchange(&rig->store->budget, 0);

	chain_of(&rig->peer)->active_at_ms -= 1000;
	engine_tick(rig->store);
	atomic_fetch_add(&rig->store->budget, budget);
	assert_int_equal(peer_exchange(&rig->peer), RPKV_OK);
	assert_int_equal(load_relaxed(&rig->store->client_leases), 1);
	land_append(rig, 0, "last");
	return peer_reply(&rig->peer);
}

static void expect_lease_given_back(struct rig *rig)
{
	peer_ask(&rig->peer, FRAME_RESUME, NULL, 0);
	assert_int_equal(load_relaxed(&rig->store->client_leases), 0);
	assert_int_equal(read_expecting(&rig->peer, "key", "last"), RPKV_OK);
	assert_int_equal(disconnects, 0);
}

static void a_recalled_lease_lasts_until_it_is_released(void **state)
{
	struct rig *rig = *state;
	struct lease_notice notice;

	take_lease_across_nic(rig, true);
	assert_int_equal(frame_at(run_low_on_budget(rig)).type, FRAME_RECALL);
	assert_true(frame_payload(peer_ask(&rig->peer, FRAME_RELEASE, NULL, 0), &notice,
	                          sizeof(notice)));
	assert_true(notice.known && notice.end > 0);
	expect_lease_given_back(rig);
}

static void a_client_of_release_1_0_gives_it_back_by_resuming(void **state)
{
	struct rig *rig = *state;
	struct lease_notice notice;

	take_lease_across_nic(rig, false);

	const uint8_t *told = run_low_on_budget(rig);

	assert_int_equal(frame_at(told).type, FRAME_LEASE_ENDED);
	assert_true(frame_payload(told, &notice, sizeof(notice)));
	assert_false(notice.known);
	expect_lease_given_back(rig);
}

static void one_that_reads_by_itself_is_told_nothing(void **state)
{
	struct rig *rig = *state;

	take_lease_across_nic(rig, false);
	rig->peer.session.has_view = true;
	assert_int_equal(frame_at(run_low_on_budget(rig)).type, 0);
	assert_true(session_is_recalled(&rig->peer.session));
}

static void its_puts_learn_their_outcome(void **state)
{
	struct rig *rig = *state;
	struct lease_notice notice;

	rig->peer.session.host.apm_refusal = "so the lease takes no appends";
	take_lease_across_nic(rig, false);
	assert_true(frame_payload(run_low_on_budget(rig), &notice, sizeof(notice)));
	assert_true(notice.known && notice.end == 0);
	peer_ask(&rig->peer, FRAME_RESUME, NULL, 0);
	assert_int_equal(read_expecting(&rig->peer, "key", ""), RPKV_NOT_FOUND);
}

static void an_idle_chain_gives_way_to_a_client_without_a_lease(void **state)
{
	struct rig *rig = *state;
	struct peer others[SMALL_SEGMENTS / 4];
	size_t count = 0;

	take_two_leases(rig);
	land_append(rig, 0, "used");
	assert_int_equal(frame_at(peer_ask(&rig->peer, FRAME_SYNC, NULL, 0)).status, RPKV_OK);
	chain_of(&rig->peer)->active_at_ms -= 1000;
	while (count < COUNT_OF(others) && atomic_load(&rig->peer.session.sender.lease_end) == 0) {
		assert_int_equal(peer_open(&others[count], rig->store), RPKV_OK);
		assert_int_equal(ask(&others[count++], 0), RPKV_OK);
	}
	assert_int_equal(load_relaxed(&rig->store->client_leases), count);
	while (count > 0)
		peer_close(&others[--count]);
}

/* What the server flushes for one record that its client says it has flushed. */
static uint64_t bytes_flushed_again(struct rig *rig, bool answers_recalls)
{
	static const char value[] = "a value that is much longer than its record's header";

	take_lease_across_nic(rig, answers_recalls);
	land_append(rig, 0, value);

	const struct segment *segment = chain_of(&rig->peer)->leases[0].segment;
	const struct commit_request commit = {
		segment->tail +
			(uint32_t)record_size((const void *)(segment->base + segment->tail)),
		true};

	rig->persisted_bytes = 0;
	peer_ask(&rig->peer, FRAME_COMMIT, &commit, sizeof(commit));
	assert_int_equal(read_expecting(&rig->peer, "key", value), RPKV_OK);
	return rig->persisted_bytes;
}

static void only_a_new_clients_flush_is_trusted(void **state)
{
	assert_int_equal(write_now(&((struct rig *)*state)->peer, "key", "first"), RPKV_OK);
	assert_int_equal(bytes_flushed_again(*state, true), sizeof(struct record));
	assert_true(bytes_flushed_again(*state, false) > 2 * sizeof(struct record));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(recovery_stamps_a_chain_in_order),
		RIG_TEST(a_poll_passes_no_lease_that_may_still_grow),
		RIG_TEST(a_move_closes_the_leases_before_it),
		RIG_TEST(chains_give_back_all_their_credit),
		RIG_TEST(a_pool_of_format_1_has_no_chains),
		RIG_TEST(a_seized_lease_is_read_after_its_link_is_closed),
		RIG_TEST(a_recalled_lease_lasts_until_it_is_released),
		RIG_TEST(a_client_of_release_1_0_gives_it_back_by_resuming),
		RIG_TEST(one_that_reads_by_itself_is_told_nothing),
		RIG_TEST(its_puts_learn_their_outcome),
		RIG_TEST(an_idle_chain_gives_way_to_a_client_without_a_lease),
		RIG_TEST(only_a_new_clients_flush_is_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
