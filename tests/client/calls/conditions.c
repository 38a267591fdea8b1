/* Versions, and writes that depend on them. */
#include "tests/client/suite.h"

static void versions_never_repeat_even_after_delete(void **state)
{
	rpkv *handles[] = {*state, open_handle()};
	uint64_t last = 0;
	for (size_t round = 0; round < 12; round++) {
		rpkv *writer = handles[round % 2], *reader = handles[1 - round % 2];
		const rpkv_change change = put_change("versioned", "same");
		uint64_t version = 0;
		assert_ok(rpkv_write(writer, &change, 1, &version));
		assert_true(version > last);
		assert_int_equal(item_of(reader, "versioned").version, version);

		assert_ok(append_text(reader, "versioned", "same"));
		last = item_of(reader, "versioned").version;
		assert_true(last > version);
		if (round % 3 == 0) {
			assert_ok(delete_text(writer, "versioned"));
			assert_int_equal(item_of(reader, "versioned").version, 0);
		}
	}
	assert_true(stats_of(*state).version_ceiling > last);
	rpkv_close(handles[1]);
}

static void if_absent_writes_only_a_missing_key(void **state)
{
	rpkv *db = *state;
	assert_ok(write_one(db, only_if(put_change("claim", "first"), RPKV_IF_ABSENT, 0)));
	assert_status(write_one(db, only_if(put_change("claim", "second"), RPKV_IF_ABSENT, 0)),
	              RPKV_CONFLICT);
	assert_status(write_one(db, only_if(delete_change("claim"), RPKV_IF_ABSENT, 0)),
	              RPKV_CONFLICT);
	assert_ok(find_text(db, "claim", "first"));
	assert_ok(delete_text(db, "claim"));
	assert_ok(write_one(db, only_if(put_change("claim", "third"), RPKV_IF_ABSENT, 0)));
	assert_ok(find_text(db, "claim", "third"));
}

static void if_present_writes_only_an_existing_key(void **state)
{
	rpkv *db = *state;
	const rpkv_change update = only_if(put_change("present", "new"), RPKV_IF_PRESENT, 0);
	const rpkv_change removal = only_if(delete_change("present"), RPKV_IF_PRESENT, 0);
	assert_status(write_one(db, update), RPKV_CONFLICT);
	assert_status(write_one(db, removal), RPKV_CONFLICT);
	assert_status(find_text(db, "present", ""), RPKV_NOT_FOUND);
	assert_ok(append_text(db, "present", "old"));
	assert_ok(write_one(db, update));
	assert_ok(find_text(db, "present", "new"));
	assert_ok(write_one(db, removal));
	assert_status(write_one(db, update), RPKV_CONFLICT);
}

static void if_version_needs_the_current_version(void **state)
{
	rpkv *db = *state;
	const rpkv_change put = put_change("swap", "same"), removal = delete_change("swap");
	assert_ok(write_one(db, only_if(put, RPKV_IF_VERSION, 0)));
	assert_status(write_one(db, only_if(put, RPKV_IF_VERSION, 0)), RPKV_CONFLICT);
	uint64_t first = item_of(db, "swap").version;
	assert_status(write_one(db, only_if(put, RPKV_IF_VERSION, first + 1)), RPKV_CONFLICT);
	assert_ok(write_one(db, only_if(put, RPKV_IF_VERSION, first)));
	assert_status(write_one(db, only_if(put, RPKV_IF_VERSION, first)), RPKV_CONFLICT);
	assert_status(write_one(db, only_if(removal, RPKV_IF_VERSION, first)), RPKV_CONFLICT);

	uint64_t second = item_of(db, "swap").version;
	assert_ok(write_one(db, only_if(removal, RPKV_IF_VERSION, second)));
	assert_status(write_one(db, only_if(put, RPKV_IF_VERSION, second)), RPKV_CONFLICT);
	assert_ok(write_one(db, put));
	assert_status(write_one(db, only_if(put, RPKV_IF_VERSION, second)), RPKV_CONFLICT);
}

static void unconditional_delete_of_an_absent_key_succeeds(void **state)
{
	assert_ok(write_one(*state, delete_change("never there")));
	assert_status(find_text(*state, "never there", ""), RPKV_NOT_FOUND);
}

static void malformed_changes_are_refused(void **state)
{
	const rpkv_change good = put_change("malformed", "v");
	rpkv_change bad[] = {good, good, good, good};
	bad[0].kind = (enum rpkv_change_kind)9;
	bad[1].condition = (enum rpkv_condition)9;
	bad[2].reserved[1] = 1;
	bad[3].ttl_ms = bad[3].expires_at_ms = 1000;
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_status(write_one(*state, bad[i]), RPKV_INVALID);
	assert_status(find_text(*state, "malformed", "v"), RPKV_NOT_FOUND);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(versions_never_repeat_even_after_delete),
	CLIENT_TEST(if_absent_writes_only_a_missing_key),
	CLIENT_TEST(if_present_writes_only_an_existing_key),
	CLIENT_TEST(if_version_needs_the_current_version),
	CLIENT_TEST(unconditional_delete_of_an_absent_key_succeeds),
	CLIENT_TEST(malformed_changes_are_refused),
};

const struct test_table condition_tests = {"conditions", tests, COUNT_OF(tests)};
