/* What goes on while the server is under SIGSTOP. */
#include "tests/outage/stage.h"

enum {
	RECORDS = 100,
	RECORD_BYTES = 200,
};

static void appends_and_gets_need_no_server(void **state)
{
	(void)state;
	rpkv *reader = open_handle();
	for (size_t i = 0; i < RECORDS; i++)
		assert_ok(put_seeded(reader, numbered_key("settled", i).text, RECORD_BYTES + i, i));
	rpkv *appender = open_named("unattended");

	assert_true(child_server_pause(&server));
	for (size_t i = 0; i < RECORDS; i++) {
		assert_ok(append_seeded(appender, numbered_key("unattended", i).text, RECORD_BYTES,
		                        i));
		assert_ok(
			find_seeded(reader, numbered_key("settled", i).text, RECORD_BYTES + i, i));
	}
	assert_status(find_text(reader, "never written", ""), RPKV_NOT_FOUND);
	assert_int_equal(counters_of(appender).apm_appends, RECORDS);
	assert_int_equal(counters_of(reader).one_sided_gets, RECORDS + 1);

	/* The server dies without having seen them. */
	assert_true(child_server_restart(&server));
	for (size_t i = 0; i < RECORDS; i++)
		assert_ok(find_seeded(reader, numbered_key("unattended", i).text, RECORD_BYTES, i));
	rpkv_close(appender);
	rpkv_close(reader);
}

static const struct CMUnitTest tests[] = {
	SERVER_TEST(appends_and_gets_need_no_server),
};

const struct test_table stopped_server_tests = {"stopped server", tests, COUNT_OF(tests)};
