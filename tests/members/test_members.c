/* Where a handle looks for its group's primary. No server is at any of these addresses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "client/remote/members.h"
#include "kv/base/clock.h"

static void send_on(struct members *members)
{
	const struct primary_place place = {.epoch = 2, .address = "shm:///nonexistent/lead"};
	struct buffer frame = {0};

	assert_int_equal(frame_append(&frame, FRAME_MOVED, &place, sizeof(place)), RPKV_OK);
	members_take_lead(members, buffer_data(&frame));
	buffer_free(&frame);
}

static void a_lead_that_was_put_off_is_asked_while_the_given_address_is_silent(void **state)
{
	struct address_list given = {.count = 1};
	struct members members = {0};
	struct uplink server = {0};
	int leads = 0;

	(void)state;
	assert_int_equal(parse_address("shm:///nonexistent/given", given.addresses), RPKV_OK);
	members_open(&members, &given);
	do {
		assert_in_range(++leads, 1, 10);
		send_on(&members);
		assert_int_equal(members_choose(&members, &server), RPKV_OK);
	} while (strcmp(server.address.host, "/nonexistent/given") != 0);
	assert_false(members_scout(&members, &server, &(struct credentials){0}, false, NS_PER_S));
	assert_string_equal(members.scout.address.host, "/nonexistent/lead");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_lead_that_was_put_off_is_asked_while_the_given_address_is_silent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
