/* Writing, flushing and reading a region. */
#include "tests/support/scale.h"
#include "tests/transport/fixture.h"

static void read_region(struct fixture *f, uint8_t *bytes)
{
	uint64_t ticket = 0;

	for (size_t done = 0, taken = 0; done < REGION_BYTES; done += taken) {
		const int status = one_sided->read(f->client, f->window, done, bytes + done,
		                                   random_size(&f->random, REGION_BYTES - done),
		                                   &taken, &ticket);

		if (status == RPKV_AGAIN)
			client_sleep(f, true);
		else
			assert_ok(status);
	}
	assert_ok(await_ticket(f, ticket));
}

static void scattered_writes_land_and_read_back(void **state)
{
	static uint8_t model[REGION_BYTES];
	static uint8_t copy[REGION_BYTES];
	struct fixture *f = *state;

	open_window(f, true);
	for (size_t round = 0; round < 3; round++) {
		write_all(f, 0, pattern + round, REGION_BYTES);
		memcpy(model, pattern + round, REGION_BYTES);
		for (size_t i = 0; i < scaled(300); i++) {
			const uint64_t offset = next_random(&f->random) % (REGION_BYTES / 8) * 8;
			const size_t length =
				align_up(random_size(&f->random, REGION_BYTES - offset), 8);

			write_all(f, offset, pattern + i, length);
			memcpy(model + offset, pattern + i, length);
		}
		write_all(f, REGION_BYTES - 8, model + REGION_BYTES - 8, 8);
		assert_ok(flush(f));
		assert_int_equal(memcmp(f->region, model, REGION_BYTES), 0);
		read_region(f, copy);
		assert_int_equal(memcmp(copy, model, REGION_BYTES), 0);
	}
}

static void send_follows_the_writes_and_flush_before_it(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	write_all(f, 0, pattern, 20000);
	send_all(f->client, pattern, 1);
	expect_bytes(f->server, pattern, 1);
	assert_memory_equal(f->region, pattern, 20000);
	assert_ok(one_sided->post(f->client, &ticket));
	assert_int_equal(ticket, 1);
	assert_ok(await_ticket(f, ticket));
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));

	write_all(f, 0, pattern + 1, 20000);
	assert_ok(one_sided->flush(f->client, f->window, &ticket));
	assert_int_equal(ticket, 3);
	send_all(f->client, pattern, 1);
	assert_ok(await_ticket(f, ticket));
	expect_bytes(f->server, pattern, 1);
	assert_memory_equal(f->region, pattern + 1, 20000);
}

static void full_queue_refuses_and_then_wakes(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	for (uint64_t i = 0; i < 1000; i++) {
		write_all(f, 8 * i, pattern + 8 * i, 8);
		while (one_sided->flush(f->client, f->window, &ticket) == RPKV_AGAIN)
			client_sleep(f, true);
		assert_int_equal(ticket, i + 1);
	}
	assert_ok(await_ticket(f, ticket));
	assert_memory_equal(f->region, pattern, 8000);
}

static void bad_access_is_refused_and_the_link_stays_good(void **state)
{
	static uint8_t copy[REGION_BYTES];
	struct fixture *f = *state;
	struct window *window = NULL;
	uint64_t ticket = 0;
	size_t taken = 0;

	memcpy(f->region, pattern, REGION_BYTES);
	open_window(f, false);
	assert_error(one_sided->attach(f->client, &(struct region_key){0}, &window), RPKV_INVALID,
	             "malformed");
	assert_error(one_sided->write(f->client, f->window, 0, pattern, 8, &taken), RPKV_INVALID,
	             "reading only");
	assert_error(
		one_sided->read(f->client, f->window, REGION_BYTES - 1, copy, 2, &taken, &ticket),
		RPKV_INVALID, "outside");
	read_region(f, copy);
	assert_int_equal(memcmp(copy, pattern, REGION_BYTES), 0);
}

static void detach_lets_operations_in_flight_finish(void **state)
{
	struct fixture *f = *state;
	uint8_t copy[1000];
	uint64_t ticket = 0;
	size_t taken = 0;

	open_window(f, true);
	write_all(f, 0, pattern, sizeof(copy));
	assert_ok(one_sided->read(f->client, f->window, 0, copy, sizeof(copy), &taken, &ticket));
	write_all(f, sizeof(copy), pattern + sizeof(copy), sizeof(copy));
	one_sided->detach(f->client, f->window);
	f->window = NULL;
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));
	assert_memory_equal(copy, pattern, sizeof(copy));
	if (server_must_poll(f)) {
		send_all(f->client, pattern, 1);
		expect_bytes(f->server, pattern, 1);
	}
	assert_memory_equal(f->region, pattern, 2 * sizeof(copy));
}

/* A server that must poll does so only once, so a write is often half received. */
static void closing_stops_a_write_that_is_under_way(void **state)
{
	static uint8_t at_close[REGION_BYTES];
	struct fixture *f = *state;
	struct region_key key;

	assert_ok(expose(f, true, &f->exposure));
	for (size_t round = 0; round < 8; round++) {
		size_t taken = 0;

		/* The one exposure serves each new link. */
		assert_ok(one_sided->grant(f->server, f->exposure, &key));
		assert_ok(one_sided->attach(f->client, &key, &f->window));
		write_all(f, 0, pattern + round, 64);
		assert_ok(flush(f));
		assert_memory_equal(f->region, pattern + round, 64);
		assert_ok(one_sided->write(f->client, f->window, 0, pattern + round + 1,
		                           REGION_BYTES, &taken));
		link_arm(f->server, false);
		hang_up(&f->server);
		memcpy(at_close, f->region, REGION_BYTES);
		one_sided->write(f->client, f->window, 0, pattern + round + 2, 64, &taken);
		assert_int_equal(flush(f), RPKV_IO);
		assert_int_equal(memcmp(at_close, f->region, REGION_BYTES), 0);
		one_sided->detach(f->client, f->window);
		f->window = NULL;
		assert_ok(join(f, &f->secret, RPKV_OK));
	}
}

int run_one_sided_cases(void)
{
	const struct CMUnitTest one_sided_cases[] = {
		LINKED(scattered_writes_land_and_read_back),
		LINKED(send_follows_the_writes_and_flush_before_it),
		LINKED(full_queue_refuses_and_then_wakes),
		LINKED(bad_access_is_refused_and_the_link_stays_good),
		LINKED(detach_lets_operations_in_flight_finish),
	};
	/* Where mappings are shared, a guard does this job; see shm_cases.c. */
	const struct CMUnitTest closing_cases[] = {LINKED(closing_stops_a_write_that_is_under_way)};

	return cmocka_run_group_tests(one_sided_cases, NULL, NULL) +
	       (one_sided->shares_mappings ? 0 : cmocka_run_group_tests(closing_cases, NULL, NULL));
}
