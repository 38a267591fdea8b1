/* Sizes, times and addresses as users type them, and bytes as messages show them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kv/base/bytes.h"
#include "kv/base/parse.h"
#include "kv/base/text.h"

struct quantity {
	const char *text;
	uint64_t value;
};

static void sizes_are_powers_of_1024(void **state)
{
	static const struct quantity good[] = {{"4096", 4096},
	                                       {"64M", 67108864},
	                                       {"64MiB", 67108864},
	                                       {"1.5g", 1610612736},
	                                       {"2k", 2048}};
	static const char *const bad[] = {
		"", "M", "-1", "1.", "64 M", "64X", "1e3", "16777216T", "18446744073709551616"};
	uint64_t bytes;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_int_equal(parse_size(good[i].text, &bytes), RPKV_OK);
		assert_int_equal(bytes, good[i].value);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(parse_size(bad[i], &bytes), RPKV_INVALID);
}

static void times_are_seconds_by_default_and_never_round_to_zero(void **state)
{
	static const struct quantity good[] = {{"30", 30000},   {"30s", 30000}, {"500ms", 500},
	                                       {"2h", 7200000}, {"0.25", 250},  {"0.1ms", 1}};
	static const char *const bad[] = {"", "s", "-5", "5 s", "5x", "18446744073709551615s"};
	uint64_t milliseconds;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_int_equal(parse_time(good[i].text, &milliseconds), RPKV_OK);
		assert_int_equal(milliseconds, good[i].value);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(parse_time(bad[i], &milliseconds), RPKV_INVALID);
}

static void server_addresses_gain_their_default_port(void **state)
{
	static const char *const cases[][2] = {
		{"tcp://host", "tcp://host:7204"},
		{"rdma://host:9", "rdma://host:9"},
		{"ofi://host", "ofi://host:7205"},
		{"tcp://[::1]", "tcp://[::1]:7204"},
		{"tcp://127.0.0.1:0", "tcp://127.0.0.1:0"},
		{"shm:///run/a.sock", "shm:///run/a.sock"},
	};
	char text[ADDRESS_TEXT_BYTES];
	struct address address;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(parse_address(cases[i][0], &address), RPKV_OK);
		format_address(&address, text);
		assert_string_equal(text, cases[i][1]);
	}
}

static void a_mistyped_address_is_not_a_file_name(void **state)
{
	static const char *const paths[] = {"rpkv.pool", "/dev/dax0.0", "./host:7204",
	                                    "./http://a"};
	static const char *const bad[] = {"",          "host:7204",   "http://host",
	                                  "tcp://",    "tcp://host:", "tcp://host:65536",
	                                  "tcp://::1", "tcp://[::1",  "shm://"};
	struct address address;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		assert_int_equal(parse_address(paths[i], &address), RPKV_OK);
		assert_int_equal(address.scheme, SCHEME_PATH);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(parse_address(bad[i], &address), RPKV_INVALID);
}

static void a_list_needs_a_scheme_on_its_first_member(void **state)
{
	static const char *const paths[] = {"a,b.pool", "./a,tcp://b", "pools/a,tcp://b"};
	static const char *const bad[] = {"a,tcp://b", "a:7204,tcp://b:7204", ",tcp://b"};
	struct address_list list;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		assert_int_equal(parse_address_list(paths[i], &list), RPKV_OK);
		assert_int_equal(list.count, 1);
		assert_int_equal(list.addresses[0].scheme, SCHEME_PATH);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		assert_int_equal(parse_address_list(bad[i], &list), RPKV_INVALID);
		assert_non_null(strstr(rpkv_errmsg(), "give the first a scheme"));
	}
	assert_int_equal(parse_address_list("tcp://a,shm:///b", &list), RPKV_OK);
	assert_int_equal(list.count, 2);
}

static void escaping_keeps_utf8_and_nothing_that_controls_a_terminal(void **state)
{
	static const char bytes[] = "a\\\n\0\x1b\xc3\xa9\xff\xc2\x9b\xc0\x80";
	char text[64];

	(void)state;
	assert_string_equal(escape_bytes(bytes, sizeof(bytes) - 1, text, sizeof(text)),
	                    "a\\\\\\n\\x00\\x1b\xc3\xa9\\xff\\xc2\\x9b\\xc0\\x80");
	assert_string_equal(escape_bytes("abcdefghij", 10, text, 8), "abcd...");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_powers_of_1024),
		cmocka_unit_test(times_are_seconds_by_default_and_never_round_to_zero),
		cmocka_unit_test(server_addresses_gain_their_default_port),
		cmocka_unit_test(a_mistyped_address_is_not_a_file_name),
		cmocka_unit_test(a_list_needs_a_scheme_on_its_first_member),
		cmocka_unit_test(escaping_keeps_utf8_and_nothing_that_controls_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
