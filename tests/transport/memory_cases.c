/* What a channel asks of its NIC: transfers from registered memory, and the ranges of flushes. */
#include "tests/transport/fixture.h"

#include "transport/channel/channel.h"

#define BUFFER_BYTES (768 * KIB)
#define BODY_BYTES (600 * KIB) /* more than the staging ring holds */

static uint8_t buffer[BUFFER_BYTES];

static struct channel *channel_of(const struct fixture *f)
{
	return (struct channel *)f->client;
}

static void read_all(const struct fixture *f, uint64_t offset, uint8_t *bytes, size_t length,
                     uint64_t *ticket)
{
	for (size_t done = 0, taken = 0; done < length; done += taken) {
		const int status = one_sided->read(f->client, f->window, offset + done,
		                                   bytes + done, length - done, &taken, ticket);

		if (status == RPKV_AGAIN)
			client_sleep(f, true);
		else
			assert_ok(status);
	}
}

static void read_and_wait(const struct fixture *f, uint64_t offset, uint8_t *bytes, size_t length)
{
	uint64_t ticket = 0;

	read_all(f, offset, bytes, length, &ticket);
	assert_ok(await_ticket(f, ticket));
}

static void registered_body_leaves_uncopied_in_one_request(void **state)
{
	struct fixture *f = *state;

	memcpy(buffer + 3, pattern + 48, BODY_BYTES);
	assert_ok(one_sided->register_memory(f->client, buffer + 1, BUFFER_BYTES - 1));
	open_window(f, true);
	write_all(f, 0, pattern, 48);
	write_all(f, 48, buffer + 3, BODY_BYTES);
	write_all(f, 48 + BODY_BYTES, pattern + 48 + BODY_BYTES, 16);
	assert_ok(flush(f));
	assert_int_equal(memcmp(f->region, pattern, BODY_BYTES + 64), 0);
	assert_int_equal(f->client->work_requests, 4);
	assert_int_equal(channel_of(f)->staging.taken, 64);
}

static void read_fills_registered_memory_in_one_request(void **state)
{
	struct fixture *f = *state;

	memcpy(f->region, pattern, REGION_BYTES);
	memset(buffer, 0, sizeof(buffer));
	open_window(f, false);
	assert_ok(one_sided->register_memory(f->client, buffer, BUFFER_BYTES));
	read_and_wait(f, 5, buffer + 3, BODY_BYTES + 1);
	assert_int_equal(memcmp(buffer + 3, pattern + 5, BODY_BYTES + 1), 0);
	assert_int_equal(buffer[2] | buffer[BODY_BYTES + 4], 0);
	assert_int_equal(f->client->work_requests, 1);
	assert_int_equal(channel_of(f)->staging.taken, 0);
}

static void expect_staged(const struct fixture *f, const uint8_t *bytes, size_t length)
{
	const uint64_t before = channel_of(f)->staging.taken;

	write_all(f, 0, bytes, length);
	assert_ok(flush(f));
	assert_memory_equal(f->region, bytes, length);
	assert_int_equal(channel_of(f)->staging.taken - before, length);
}

static void small_straddling_and_unregistered_bytes_are_staged(void **state)
{
	const size_t length = 2 * DIRECT_FROM_BYTES;
	struct fixture *f = *state;

	memcpy(buffer, pattern, sizeof(buffer));
	open_window(f, true);
	assert_ok(one_sided->register_memory(f->client, buffer + 8, length));
	expect_staged(f, buffer + 8, DIRECT_FROM_BYTES - 8);
	expect_staged(f, buffer + 7, length);
	expect_staged(f, buffer + 9, length);
	one_sided->unregister_memory(f->client, buffer + 8);
	expect_staged(f, buffer + 8, length);
	assert_error(one_sided->register_memory(f->client, buffer, 0), RPKV_INVALID, "length");
}

static void constant_memory_serves_as_a_source(void **state)
{
	static const uint8_t constant[4 * DIRECT_FROM_BYTES] = {1, 2, 3, [9000] = 4};
	union {
		const void *in;
		void *out;
	} base = {constant};
	struct fixture *f = *state;

	open_window(f, true);
	assert_ok(one_sided->register_memory(f->client, base.out, sizeof(constant)));
	write_all(f, 0, constant, sizeof(constant));
	assert_ok(flush(f));
	assert_memory_equal(f->region, constant, sizeof(constant));
	assert_int_equal(channel_of(f)->staging.taken, 0);
}

static void many_small_reads_of_any_alignment_are_in_flight_at_once(void **state)
{
	enum {
		READS = 4 * 32,
		PLACE_BYTES = 512
	};
	struct fixture *f = *state;
	uint64_t offsets[READS];
	size_t lengths[READS];
	uint64_t ticket = 0;

	memcpy(f->region, pattern, REGION_BYTES);
	open_window(f, false);
	/* Enough rounds to wrap the staging ring. */
	for (size_t round = 0; round < 12; round++) {
		for (size_t i = 0; i < READS; i++) {
			offsets[i] = next_random(&f->random) % (REGION_BYTES - PLACE_BYTES);
			lengths[i] = 1 + next_random(&f->random) % (PLACE_BYTES - 8);
			read_all(f, offsets[i], buffer + i * PLACE_BYTES + i % 8, lengths[i],
			         &ticket);
		}
		assert_ok(await_ticket(f, ticket));
		for (size_t i = 0; i < READS; i++)
			assert_memory_equal(buffer + i * PLACE_BYTES + i % 8, pattern + offsets[i],
			                    lengths[i]);
	}
}

/* Stands between a channel and its driver, and notes the flushes. */
static struct {
	struct channel_driver driver;
	const struct channel_driver *real;
	struct transfer flushes[8];
	size_t count;
} spy;

/* A window may pretend to be larger than its region, so what lies beyond is brought back. */
static struct transfer within_region(const struct transfer *transfer)
{
	struct transfer moved = *transfer;

	if (moved.offset + moved.length > REGION_BYTES) {
		moved.offset = 0;
		moved.length = sizeof(uint64_t);
	}
	return moved;
}

static void spy_write(struct channel *channel, const struct transfer *transfer,
                      struct operation *operation)
{
	const struct transfer moved = within_region(transfer);

	spy.real->write(channel, &moved, operation);
}

static void spy_flush(struct channel *channel, const struct transfer *range,
                      struct operation *operation)
{
	const struct transfer moved = within_region(range);

	assert_true(spy.count < COUNT_OF(spy.flushes));
	spy.flushes[spy.count++] = *range;
	spy.real->flush(channel, &moved, operation);
}

static void start_spying(const struct fixture *f)
{
	spy.real = channel_of(f)->driver;
	spy.driver = *spy.real;
	spy.driver.write = spy_write;
	spy.driver.flush = spy_flush;
	spy.count = 0;
	channel_of(f)->driver = &spy.driver;
}

static void expect_flush(size_t number, const struct window *window, uint64_t from, uint64_t to)
{
	assert_true(number < spy.count);
	assert_ptr_equal(spy.flushes[number].window, window);
	assert_int_equal(spy.flushes[number].offset, from);
	assert_int_equal(spy.flushes[number].length, to - from);
}

static void each_window_flushes_all_that_it_has_written(void **state)
{
	struct fixture *f = *state;
	struct window *second = NULL;
	struct region_key key;
	uint64_t ticket = 0;
	size_t taken = 0;

	open_window(f, true);
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	assert_ok(one_sided->attach(f->client, &key, &second));
	assert_ok(one_sided->register_memory(f->client, buffer, BUFFER_BYTES));
	start_spying(f);
	write_all(f, 4000, pattern, 60000);
	assert_ok(one_sided->write(f->client, second, 900000, pattern, 80, &taken));
	write_all(f, 64000, buffer, BODY_BYTES);
	write_all(f, 800, pattern, 8);
	assert_ok(flush(f));
	expect_flush(0, f->window, 800, 64000 + BODY_BYTES);
	assert_ok(one_sided->flush(f->client, second, &ticket));
	expect_flush(1, second, 900000, 900080);
	write_all(f, 700000, pattern, 16);
	assert_ok(flush(f));
	expect_flush(2, f->window, 700000, 700016);
}

static void flush_of_gigabytes_goes_in_pieces_under_one_ticket(void **state)
{
	const uint64_t piece = 1024 * MIB;
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	start_spying(f);
	f->window->length = 5 * piece;
	write_all(f, 0, pattern, 8);
	write_all(f, 4 * piece, pattern, 8);
	assert_ok(one_sided->flush(f->client, f->window, &ticket));
	assert_int_equal(ticket, 1);
	assert_ok(await_ticket(f, ticket));
	for (size_t i = 0; i < 4; i++)
		expect_flush(i, f->window, i * piece, (i + 1) * piece);
	expect_flush(4, f->window, 4 * piece, 4 * piece + 8);
}

static void poll_nothing(struct channel *channel)
{
	(void)channel;
}

static void registration_outlasts_the_request_that_uses_it(void **state)
{
	struct fixture *f = *state;
	const struct channel *channel = channel_of(f);

	memcpy(buffer, pattern, sizeof(buffer));
	open_window(f, true);
	assert_ok(one_sided->register_memory(f->client, buffer, BUFFER_BYTES));
	start_spying(f);
	spy.driver.poll = poll_nothing;
	write_all(f, 0, buffer, BUFFER_BYTES);
	one_sided->unregister_memory(f->client, buffer);
	assert_non_null(LIST_FIRST(&channel->removed_memories));
	spy.driver.poll = spy.real->poll;
	assert_ok(flush(f));
	assert_int_equal(memcmp(f->region, pattern, BUFFER_BYTES), 0);
	assert_null(LIST_FIRST(&channel->removed_memories));
}

/* On a NIC it could overtake the flush. */
static void message_is_held_back_until_the_flush_has_completed(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	start_spying(f);
	spy.driver.poll = poll_nothing;
	write_all(f, 0, pattern, 64);
	assert_ok(one_sided->flush(f->client, f->window, &ticket));
	send_all(f->client, pattern, 1);
	assert_int_equal(f->client->work_requests, 2);
	spy.driver.poll = spy.real->poll;
	assert_ok(await_ticket(f, ticket));
	assert_int_equal(f->client->work_requests, 3);
	expect_bytes(f->server, pattern, 1);
}

int run_memory_cases(void)
{
	const struct CMUnitTest memory_cases[] = {
		LINKED(registered_body_leaves_uncopied_in_one_request),
		LINKED(read_fills_registered_memory_in_one_request),
		LINKED(small_straddling_and_unregistered_bytes_are_staged),
		LINKED(registration_outlasts_the_request_that_uses_it),
		LINKED(constant_memory_serves_as_a_source),
		LINKED(many_small_reads_of_any_alignment_are_in_flight_at_once),
		LINKED(message_is_held_back_until_the_flush_has_completed),
		LINKED(each_window_flushes_all_that_it_has_written),
		LINKED(flush_of_gigabytes_goes_in_pieces_under_one_ticket),
	};

	return cmocka_run_group_tests(memory_cases, NULL, NULL);
}
