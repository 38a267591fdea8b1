/* What rdma:// costs on the wire, its credit rules and its limits. */
#include "tests/transport/fixture.h"

#include <sys/resource.h>

#include "transport/rdma/link.h"

static void request_and_reply_cost_one_send_each(void **state)
{
	struct fixture *f = *state;

	for (size_t round = 1; round <= 200; round++) {
		send_all(f->client, pattern + round, 1100);
		expect_bytes(f->server, pattern + round, 1100);
		send_all(f->server, pattern + round, SLOT_BYTES);
		expect_bytes(f->client, pattern + round, SLOT_BYTES);
		assert_int_equal(f->client->work_requests, round);
		assert_int_equal(f->server->work_requests, round);
	}
}

/* Enough rounds to wrap the staging ring several times. */
static void append_and_put_cost_two_work_requests(void **state)
{
	const size_t record = 1048;
	struct fixture *f = *state;

	open_window(f, true);
	for (size_t round = 1; round <= 200; round++) {
		for (size_t i = 0; i < 4; i++)
			write_all(f, i * record, pattern + round + i * record, record);
		if (round % 3 == 0) {
			assert_ok(flush(f));
		} else {
			send_all(f->client, pattern, 16);
			expect_bytes(f->server, pattern, 16);
			send_all(f->server, pattern, 16);
			expect_bytes(f->client, pattern, 16);
		}
		assert_memory_equal(f->region, pattern + round, 4 * record);
		assert_int_equal(f->client->work_requests, 2 * round);
	}
}

static void sending_without_credit_fails_the_link(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;
	size_t count = 0;

	((struct channel *)f->client)->credits++;
	for (size_t i = 0; i <= DATA_CREDITS; i++)
		send_all(f->client, pattern, 1);
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));
	assert_error(receive_until_failure(f->server, &count), RPKV_IO, "credit rules");
	assert_int_equal(count, DATA_CREDITS);
}

static void returning_unspent_credit_fails_the_link(void **state)
{
	struct fixture *f = *state;
	size_t count = 0;

	((struct channel *)f->client)->credits_owed = 1;
	send_all(f->client, pattern, 1);
	assert_error(receive_until_failure(f->server, &count), RPKV_IO, "credit rules");
	assert_int_equal(count, 0);
}

static void lack_of_locked_memory_is_busy(void **state)
{
	struct fixture *f = *state;
	struct exposure *second = NULL;
	struct region_key key;
	struct rlimit limit;

	assert_ok(expose(f, true, &f->exposure));
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	getrlimit(RLIMIT_MEMLOCK, &limit);
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){REGION_BYTES, limit.rlim_max});

	const int exposed = expose(f, true, &second);
	const int attached = one_sided->attach(f->client, &key, &f->window);

	setrlimit(RLIMIT_MEMLOCK, &limit);
	assert_error(exposed, RPKV_BUSY, "ulimit -l");
	assert_error(attached, RPKV_BUSY, "ulimit -l");
	assert_ok(one_sided->attach(f->client, &key, &f->window));
	assert_ok(flush(f));
}

/* The suite runs under a limit of 8 MiB. */
static void exposures_leave_half_the_locked_memory(void **state)
{
	struct fixture *f = *state;
	struct exposure *exposures[4 * MIB / REGION_BYTES];
	struct region_key key;

	for (size_t i = 0; i < COUNT_OF(exposures); i++)
		assert_ok(expose(f, true, &exposures[i]));
	assert_error(expose(f, false, &f->exposure), RPKV_BUSY, "half of the 8192 KiB");
	assert_ok(join(f, &f->secret, RPKV_OK));
	assert_ok(one_sided->grant(f->server, exposures[0], &key));
	assert_error(one_sided->attach(f->client, &key, &f->window), RPKV_BUSY, "ulimit -l");
	for (size_t i = 0; i < COUNT_OF(exposures); i++)
		one_sided->revoke(exposures[i]);
	open_window(f, true);
}

/* Nothing calls the client meanwhile, and the probes outnumber the queue's slots and receives. */
static void keepalives_need_nothing_from_the_peer(void **state)
{
	const uint64_t probes = (uint64_t)4 * SERVER_SEND_DEPTH;
	const uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	struct fixture *f = *state;
	size_t received = 0;
	uint8_t byte = 0;

	while (f->server->work_requests < probes) {
		assert_true(clock_now_ns() < deadline_ns);
		transport->keepalive(f->server);
		assert_ok(transport->receive(f->server, &byte, 1, &received));
	}
	assert_false(link_arm(f->client, false));
	send_all(f->client, pattern, 100);
	expect_bytes(f->server, pattern, 100);
}

static void flood_of_strangers_only_delays_a_client(void **state)
{
	struct fixture *f = *state;
	struct rdma_listener *listener = (struct rdma_listener *)f->listener;

	/* As if an hour's worth of rejections had just happened. */
	listener->rejections_paid_ns = clock_now_ns() + 3600 * NS_PER_S;
	assert_int_equal(join(f, &no_secret, RPKV_DENIED), RPKV_IO);
	assert_true(listener->paused);
	assert_ok(join(f, &f->secret, RPKV_OK));
}

static void addresses_without_one_device_are_explained(void **state)
{
	struct fixture *f = *state;
	struct address address = {.scheme = SCHEME_RDMA, .host = "0.0.0.0"};
	struct listener *listener = NULL;

	assert_error(transport->listen(&address, f->gate, &listener), RPKV_INVALID, "wildcard");
	snprintf(address.host, sizeof(address.host), "127.0.0.1");
	assert_error(transport->listen(&address, f->gate, &listener), RPKV_UNSUPPORTED,
	             "no RDMA device");
	address.port = f->listener->address.port;
	assert_error(connect_to(f, &address), RPKV_UNSUPPORTED, "no RDMA device");
	address.port = 0;
	memcpy(address.host, listen_address.host, sizeof(address.host));
	assert_ok(transport->listen(&address, f->gate, &listener));
	assert_int_not_equal(listener->address.port, 0);
	transport->stop(listener);
}

int run_rdma_cases(void)
{
	const struct CMUnitTest rdma_cases[] = {
		LINKED(request_and_reply_cost_one_send_each),
		LINKED(append_and_put_cost_two_work_requests),
		LINKED(sending_without_credit_fails_the_link),
		LINKED(returning_unspent_credit_fails_the_link),
		LINKED(lack_of_locked_memory_is_busy),
		LINKED(exposures_leave_half_the_locked_memory),
		LINKED(keepalives_need_nothing_from_the_peer),
		LINKED(flood_of_strangers_only_delays_a_client),
		LINKED(addresses_without_one_device_are_explained),
	};

	return cmocka_run_group_tests(rdma_cases, NULL, NULL);
}
