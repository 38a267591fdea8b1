/* What the files of the client suite share. They use the public API alone. */
#ifndef TESTS_CLIENT_SUITE_H
#define TESTS_CLIENT_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "rpkv.h"
#include "tests/support/seeded.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* To add a file of tests, define a table there, declare it here and list it in test_client.c. */
struct test_table {
	const char *name;
	const struct CMUnitTest *tests;
	size_t count;
};

extern const struct test_table basic_tests, limit_tests, append_tests, thread_tests, pipeline_tests,
	model_tests, volume_tests, path_tests, condition_tests, batch_tests, multi_get_tests,
	expiry_tests, cursor_tests, snapshot_tests, backup_tests, bank_tests, full_tests,
	name_tests, read_tests, release_tests, buffer_tests, round_trip_tests, surroundings_tests,
	ordered_tests, following_tests;

/* The test finds a new handle in *state. All tests share the store, so each has its own keys. */
#define CLIENT_TEST(test) cmocka_unit_test_setup_teardown(test, open_state, close_state)
int open_state(void **state);
int close_state(void **state);

/* The store under test, from the command line. */
extern const char *store_address;
extern rpkv_options store_options;

bool is_remote(void);
bool has_scheme(const char *scheme);
bool carries_only_messages(void);

rpkv *open_handle(void);
rpkv *open_named(const char *writer_name);
rpkv *open_with_depth(uint32_t queue_depth);

#define assert_ok(call) assert_status(call, RPKV_OK)
#define assert_status(call, expected) check_status(call, expected, #call, __FILE__, __LINE__)
void check_status(int status, int expected, const char *call, const char *file, int line);

struct key {
	char text[48];
	size_t length;
};

struct key numbered_key(const char *prefix, size_t number);

int put_text(rpkv *db, const char *key, const char *value);
int append_text(rpkv *db, const char *key, const char *value);
int delete_text(rpkv *db, const char *key);
int put_seeded(rpkv *db, const char *key, size_t length, uint64_t seed);
int append_seeded(rpkv *db, const char *key, size_t length, uint64_t seed);

/* These give the status of a get, or RPKV_CONFLICT if it found another value. */
int find_bytes(rpkv *db, const void *key, size_t key_len, const void *value, size_t value_len);
int find_text(rpkv *db, const char *key, const char *value);
int find_seeded(rpkv *db, const char *key, size_t length, uint64_t seed);

/* The change points to the strings. */
rpkv_change put_change(const char *key, const char *value);
rpkv_change delete_change(const char *key);
rpkv_change only_if(rpkv_change change, enum rpkv_condition condition, uint64_t version);
int write_one(rpkv *db, rpkv_change change);

rpkv_handle_counters counters_of(const rpkv *db);

/* These assert, so only the main thread may call them. */
rpkv_item item_of(rpkv *db, const char *key);
rpkv_store_stats stats_of(rpkv *db);

/* The number in a key that numbered_key made. */
size_t number_in_key(const rpkv_item *item);

/* Polls until every callback has run. */
void drain(rpkv *db);

#endif
