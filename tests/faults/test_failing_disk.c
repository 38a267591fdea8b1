/* A disk whose every sync fails, libpmemobj's own included, gives errors and ends no process. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/server.h"
#include "tests/faults/checks.h"
#include "tests/faults/host.h"
#include "tests/support/scratch.h"

static struct scratch scratch;
static _Atomic bool failing;

/* As in the kernel, only a shared mapping reaches the disk. */
static bool is_shared(uintptr_t address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[1024];
	bool shared = false;

	while (maps != NULL && fgets(line, sizeof(line), maps) != NULL) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);
		const uintptr_t end = strtoul(rest + 1, &rest, 16);

		if (start <= address && address < end)
			shared = rest[strlen(" rwx")] == 's';
	}
	if (maps != NULL)
		fclose(maps);
	return shared;
}

static int fail_as_a_disk(void)
{
	errno = EIO;
	return -1;
}

/* Exported, unlike a --wrap, so that shared libraries call these too. */
__attribute__((visibility("default"))) int msync(void *address, size_t length, int flags)
{
	return failing && is_shared((uintptr_t)address)
	               ? fail_as_a_disk()
	               : (int)syscall(SYS_msync, address, length, flags);
}

__attribute__((visibility("default"))) int fdatasync(int fd)
{
	return failing ? fail_as_a_disk() : (int)syscall(SYS_fdatasync, fd);
}

static rpkv *open_with_a_key(void)
{
	rpkv_store_stats stats;
	rpkv *db = NULL;

	assert_true(scratch_on_disk(&scratch));
	expect_ok(rpkv_open(scratch.pool, NULL, &db));
	expect_ok(rpkv_put(db, "kept", 4, "value", 5));
	expect_ok(rpkv_stats(db, &stats, sizeof(stats)));
	if (stats.medium != RPKV_MEDIUM_FILE) {
		rpkv_close(db);
		print_message("# TMPDIR is not on a disk\n");
		skip();
	}
	return db;
}

static void expect_kept_key_once_mended(void)
{
	failing = false;
	expect_kept_key(scratch.pool);
}

static void expect_disk_error(int status)
{
	expect_status(status, RPKV_IO);
	expect_cause(EIO);
}

static void an_open_pool_closes(void **state)
{
	rpkv *db = open_with_a_key();

	(void)state;
	failing = true;
	expect_status(rpkv_put(db, "other", 5, "value", 5), RPKV_UNKNOWN);
	rpkv_close(db);
	expect_kept_key_once_mended();
}

static void a_server_stops(void **state)
{
	struct host host = {0};

	(void)state;
	rpkv_close(open_with_a_key());
	expect_ok(host_start(&host, scratch.pool, ANY_TCP_PORT));
	failing = true;
	host_stop(&host);
	expect_kept_key_once_mended();
}

static void a_flooded_log_still_says_so(void **state)
{
	struct host host = {.awaited = "now read-only"};
	rpkv *db = NULL;

	(void)state;
	rpkv_close(open_with_a_key());
	expect_ok(host_start(&host, scratch.pool, ANY_TCP_PORT));
	expect_ok(rpkv_open(rpkv_server_address(host.server, 0), NULL, &db));
	failing = true;
	for (int line = 0; line < 100; line++)
		server_log(host.server, "a client's line");
	assert_int_not_equal(rpkv_put(db, "other", 5, "value", 5), RPKV_OK);
	for (int waits = 0; waits < 60000 && host.sightings == 0; waits++)
		usleep(1000);
	rpkv_close(db);
	host_stop(&host);
	assert_int_equal(host.sightings, 1);
}

static void opening_fails(void **state)
{
	rpkv *db = NULL;

	(void)state;
	rpkv_close(open_with_a_key());
	failing = true;
	expect_disk_error(rpkv_open(scratch.pool, NULL, &db));
	expect_kept_key_once_mended();
}

static void creating_fails_and_leaves_no_file(void **state)
{
	char path[sizeof(scratch.folder) + 8];
	glob_t files;

	(void)state;
	rpkv_close(open_with_a_key());
	snprintf(path, sizeof(path), "%s/new", scratch.folder);
	failing = true;
	expect_disk_error(rpkv_create(path, NULL));
	snprintf(path, sizeof(path), "%s/new*", scratch.folder);
	assert_int_equal(glob(path, 0, NULL, &files), GLOB_NOMATCH);
}

static int clear_away(void **state)
{
	(void)state;
	failing = false;
	scratch_remove(&scratch);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(an_open_pool_closes, clear_away),
		cmocka_unit_test_teardown(a_server_stops, clear_away),
		cmocka_unit_test_teardown(a_flooded_log_still_says_so, clear_away),
		cmocka_unit_test_teardown(opening_fails, clear_away),
		cmocka_unit_test_teardown(creating_fails_and_leaves_no_file, clear_away),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
