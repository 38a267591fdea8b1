/* What libfabric's providers make hard: probing, and revoking in mid-write. */
#include "tests/transport/fixture.h"

#include <errno.h>
#include <sys/mman.h>

#include "tests/support/wrap.h"
#include "transport/channel.h"

static bool mappings_are_spent;

WRAP(void *, mremap, void *address, size_t length, size_t new_length, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);

	void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;

	va_end(rest);
	if (!mappings_are_spent)
		return REAL(mremap)(address, length, new_length, flags, target);
	errno = ENOMEM;
	return MAP_FAILED;
}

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

static void probes_cost_the_peer_no_receive(void **state)
{
	struct fixture *f = *state;

	for (size_t i = 1; i <= (size_t)3 * RECEIVE_SLOTS; i++) {
		transport->probe(f->server);
		assert_int_equal(f->server->work_requests, i);
		await_idle(f, f->server);
	}
	send_all(f->server, pattern, 100);
	expect_bytes(f->client, pattern, 100);
}

/* The server polls only when the client is stuck, so a write is often half received. */
static void revoke_in_mid_write(struct fixture *f, bool without_mappings)
{
	static uint8_t at_revocation[REGION_BYTES];

	for (size_t round = 0; round < 8; round++) {
		size_t offset = 0;
		size_t taken = 0;
		uint64_t ticket = 0;

		open_window(f, true);
		do {
			assert_ok(one_sided->write(f->client, f->window, offset, pattern + round,
			                           REGION_BYTES - offset, &taken));
			offset += taken;
		} while (taken > 0 && offset < REGION_BYTES);
		link_arm(f->server, false);
		mappings_are_spent = without_mappings;
		one_sided->revoke(f->exposure);
		mappings_are_spent = false;
		f->exposure = NULL;
		memcpy(at_revocation, f->region, REGION_BYTES);
		assert_int_equal(flush(f), RPKV_IO);
		assert_int_equal(one_sided->completed(f->client, &ticket), RPKV_IO);
		assert_int_equal(memcmp(at_revocation, f->region, REGION_BYTES), 0);
		one_sided->detach(f->client, f->window);
		f->window = NULL;
		assert_ok(join(f, &f->secret, RPKV_OK));
	}
}

static void revoking_stops_a_write_that_is_under_way(void **state)
{
	revoke_in_mid_write(*state, false);
}

static void revoking_does_so_even_at_the_limit_of_mappings(void **state)
{
	revoke_in_mid_write(*state, true);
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
		LINKED(probes_cost_the_peer_no_receive),
		LINKED(revoking_stops_a_write_that_is_under_way),
		LINKED(revoking_does_so_even_at_the_limit_of_mappings),
		LINKED(the_peer_too_refuses_to_write_a_readable_region),
	};

	return cmocka_run_group_tests(ofi_cases, NULL, NULL);
}
