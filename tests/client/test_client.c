/*
 * One suite for every kind of store. Give it an empty one of at least 64M. With
 * RPKV_BACKGROUND_THREAD set, an embedded one gets its thread.
 */
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/parse.h"
#include "tests/client/suite.h"

static const struct test_table *const tables[] = {
	&surroundings_tests, &basic_tests,     &limit_tests,  &append_tests,    &thread_tests,
	&pipeline_tests,     &model_tests,     &volume_tests, &path_tests,      &buffer_tests,
	&round_trip_tests,   &condition_tests, &batch_tests,  &multi_get_tests, &expiry_tests,
	&cursor_tests,       &snapshot_tests,  &backup_tests, &release_tests,   &bank_tests,
	&name_tests,         &full_tests,      &read_tests,   &ordered_tests,   &following_tests,
};

int main(int argc, char **argv)
{
	if (argc < 4 || argc > 5 || parse_method(argv[2], &store_options.method) != RPKV_OK ||
	    parse_reads(argv[3], &store_options.reads) != RPKV_OK) {
		fprintf(stderr, "usage: test_client ADDRESS auto|apm|gpspm auto|one-sided|served "
		                "[AUTH_FILE]\n");
		return 2;
	}
	store_address = argv[1];
	store_options.auth_file = argv[4];
	store_options.background_thread = getenv("RPKV_BACKGROUND_THREAD") != NULL;
	/* Long enough for an emulated guest on a busy host. */
	store_options.timeout_ms = 30000;

	int failures = 0;
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		failures += _cmocka_run_group_tests(tables[i]->name, tables[i]->tests,
		                                    tables[i]->count, NULL, NULL);
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
