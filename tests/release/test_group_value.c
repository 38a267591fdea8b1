/* The text that release 1.1 keeps in a group's arbiter, where it outlives every member. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "server/group/roster.h"

static const rpkv_group_value released = {
	.revision = 7,
	.text = "rpkv group 1\n"
		"pool 000102030405060708090a0b0c0d0eff\n"
		"epoch 12\n"
		"primary b.2\n"
		"member a-1 00000000000000ab tcp://192.0.2.1:7204\n"
		"member b.2 fedcba9876543211 rdma://[2001:db8::2]:7204\n"
		"member C_3 0000000000000000 shm:///run/a b.sock\n",
};

static const struct roster meant = {
	.revision = 7,
	.pool_id = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255},
	.epoch = 12,
	.primary = "b.2",
	.count = 3,
	.entries = {{.name = "a-1", .address = "tcp://192.0.2.1:7204", .listed = 0xab},
                    {.name = "b.2",
                     .address = "rdma://[2001:db8::2]:7204",
                     .listed = 0xfedcba9876543211},
                    {.name = "C_3", .address = "shm:///run/a b.sock"}},
};

static void released_value_is_understood(void **state)
{
	struct roster roster;
	(void)state;
	assert_int_equal(roster_decode(&released, &roster), RPKV_OK);
	assert_int_equal(roster.revision, meant.revision);
	assert_memory_equal(roster.pool_id, meant.pool_id, sizeof(meant.pool_id));
	assert_int_equal(roster.epoch, meant.epoch);
	assert_string_equal(roster.primary, meant.primary);
	assert_int_equal(roster.count, meant.count);
	for (size_t i = 0; i < meant.count; i++) {
		assert_string_equal(roster.entries[i].name, meant.entries[i].name);
		assert_string_equal(roster.entries[i].address, meant.entries[i].address);
		assert_int_equal(roster.entries[i].listed, meant.entries[i].listed);
	}
}

/* A released member refuses any text that it would not have written itself. */
static void value_is_written_as_released(void **state)
{
	rpkv_group_value value;
	(void)state;
	roster_encode(&meant, &value);
	assert_string_equal(value.text, released.text);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(released_value_is_understood),
		cmocka_unit_test(value_is_written_as_released),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
