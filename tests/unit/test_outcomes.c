/* What a client makes of its appends, when it hears where a lease has ended. */
#include "client/remote/remote.h"
#include "tests/unit/rig.h"

#define FIRST_LEASE 7
#define APPEND_BYTES 64
#define APPENDS 4

/* Two appends in each lease, all written and none flushed. The first lease has ended with `kept`.
 */
static void end_first_lease(struct op ops[APPENDS], uint32_t kept, bool whole_chain)
{
	struct remote *remote = must_have(calloc(1, sizeof(*remote)));
	rpkv db = {.state = remote, .ops = ops, .ring_mask = APPENDS - 1, .tail = APPENDS};

	for (uint32_t i = 0; i < APPENDS; i++)
		ops[i] = (struct op){.kind = OP_APPEND,
		                     .route = ROUTE_LEASE_SILENT,
		                     .lease_nonce = FIRST_LEASE + i / 2,
		                     .lease_end = (1 + i % 2) * APPEND_BYTES};
	outcome_after_lease(&db, (struct lease_notice){kept * APPEND_BYTES, true, FIRST_LEASE},
	                    whole_chain);
	free(remote);
}

static bool ended_as(const struct op *op, int status)
{
	return op->decided && op->status == status;
}

static bool is_sent_again(const struct op *op)
{
	return !op->decided && op->route == ROUTE_NONE;
}

static void what_lies_beyond_a_chains_end_is_sent_again(void **state)
{
	struct op ops[APPENDS];

	(void)state;
	end_first_lease(ops, 2, true);
	assert_true(ended_as(&ops[0], RPKV_OK) && ended_as(&ops[1], RPKV_OK));
	assert_true(is_sent_again(&ops[2]) && is_sent_again(&ops[3]));
}

/* It may have taken effect, and would then do so twice. */
static void an_append_in_a_lease_that_is_not_told_of_is_unknown(void **state)
{
	struct op ops[APPENDS];

	(void)state;
	end_first_lease(ops, 2, false);
	assert_true(ended_as(&ops[0], RPKV_OK) && ended_as(&ops[1], RPKV_OK));
	assert_true(ended_as(&ops[2], RPKV_UNKNOWN));
}

static void a_gap_in_the_first_lease_settles_the_next_one_too(void **state)
{
	struct op ops[APPENDS];

	(void)state;
	end_first_lease(ops, 1, false);
	assert_true(ended_as(&ops[0], RPKV_OK));
	assert_true(is_sent_again(&ops[1]) && is_sent_again(&ops[2]) && is_sent_again(&ops[3]));
}

static bool reports_a_loss(uint64_t ended_lease, uint32_t end)
{
	struct remote *remote = must_have(calloc(1, sizeof(*remote)));
	rpkv db = {.state = remote};

	remote->server.appends_unpublished = true;
	remote->last_append = (struct lease_place){FIRST_LEASE + LEASE_NONCE_STEP, APPEND_BYTES};
	outcome_after_lease(&db, (struct lease_notice){end, true, ended_lease}, true);
	free(remote);
	return db.appends_lost;
}

static void an_acknowledged_append_beyond_its_own_chains_end_is_lost(void **state)
{
	(void)state;
	assert_true(reports_a_loss(FIRST_LEASE, APPEND_BYTES));
	assert_true(reports_a_loss(FIRST_LEASE + LEASE_NONCE_STEP, 0));
	assert_false(reports_a_loss(FIRST_LEASE + LEASE_NONCE_STEP, APPEND_BYTES));
	assert_false(reports_a_loss(FIRST_LEASE + 2 * LEASE_NONCE_STEP, 0));
	assert_false(reports_a_loss(FIRST_LEASE - 1, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_lies_beyond_a_chains_end_is_sent_again),
		cmocka_unit_test(an_append_in_a_lease_that_is_not_told_of_is_unknown),
		cmocka_unit_test(a_gap_in_the_first_lease_settles_the_next_one_too),
		cmocka_unit_test(an_acknowledged_append_beyond_its_own_chains_end_is_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
