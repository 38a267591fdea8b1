/* What libfabric's providers make hard: probing, and access rights. */
#include "tests/transport/fixture.h"

#include "transport/channel/channel.h"

/* Needs no libfabric header: the link is seen as the channel that it begins with. */
static void await_idle(const struct fixture *f, struct link *link)
{
	const struct channel *channel = (struct channel *)link;
	const uint64_t deadline = clock_now_ns() + PATIENCE_NS;

	while (channel->retired < link->work_requests) {
		assert_true(clock_now_ns() < deadline);
		assert_false(link_arm(f->client, false) && has_failed((struct channel *)f->client));
		assert_false(link_arm(f->server, false) && has_failed((struct channel *)f->server));
	}
}

static void keepalives_cost_the_peer_no_receive(void **state)
{
	struct fixture *f = *state;

	for (size_t i = 1; i <= (size_t)3 * RECEIVE_SLOTS; i++) {
		transport->keepalive(f->server);
		assert_int_equal(f->server->work_requests, i);
		await_idle(f, f->server);
	}
	send_all(f->server, pattern, 100);
	expect_bytes(f->client, pattern, 100);
}

static void the_peer_too_refuses_to_write_a_readable_region(void **state)
{
	struct fixture *f = *state;

	open_window(f, false);
	((struct channel_window *)f->window)->writable = true;
	write_all(f, 0, pattern, 64);
	assert_int_equal(flush(f), RPKV_IO);
	assert_memory_equal(f->region, (uint8_t[64]){0}, 64);
}

int run_ofi_cases(void)
{
	const struct CMUnitTest ofi_cases[] = {
		LINKED(keepalives_cost_the_peer_no_receive),
		LINKED(the_peer_too_refuses_to_write_a_readable_region),
	};

	return cmocka_run_group_tests(ofi_cases, NULL, NULL);
}
