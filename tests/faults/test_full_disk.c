/* A full file system gives errors, never SIGBUS. It is a small tmpfs in a private namespace. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "tests/faults/checks.h"
#include "tests/faults/host.h"
#include "tests/faults/inject.h"
#include "tests/support/seeded.h"

#define VALUE_BYTES (256 * KIB)

static char folder[] = "/tmp/rpkv-test.XXXXXX";
static int namespace_error;
static bool mounted;
static rpkv_options smallest = RPKV_OPTIONS_INIT;

static bool write_text(const char *path, const char *text)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC);
	const bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

	if (fd >= 0)
		close(fd);
	return written;
}

static bool enter_namespace(void)
{
	char user[32];
	char group[32];

	snprintf(user, sizeof(user), "0 %u 1", getuid());
	snprintf(group, sizeof(group), "0 %u 1", getgid());
	return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
	       write_text("/proc/self/setgroups", "deny") &&
	       write_text("/proc/self/uid_map", user) && write_text("/proc/self/gid_map", group) &&
	       mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

/* Has room for one pool, which holds one key, but not for two. It becomes the working folder. */
static void mount_small_disk(void **state)
{
	rpkv *db = NULL;

	mounted = namespace_error == 0 && mount("rpkv", folder, "tmpfs", 0, "size=72m") == 0;
	if (!mounted) {
		print_message("# cannot mount a tmpfs in a user namespace: %s\n",
		              strerror(namespace_error != 0 ? namespace_error : errno));
		skip();
	}
	assert_int_equal(chdir(folder), 0);
	inject_disk(*state != NULL);
	expect_ok(rpkv_create("pool", &smallest));
	expect_ok(rpkv_open("pool", NULL, &db));
	expect_ok(rpkv_put(db, "kept", 4, "value", 5));
	rpkv_close(db);
}

static int unmount(void **state)
{
	(void)state;
	return mounted && (chdir("/") != 0 || umount2(folder, MNT_DETACH) != 0) ? -1 : 0;
}

static void take_all_room(void)
{
	static const uint8_t block[64 * KIB];
	const int fd = open("ballast", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	while (write(fd, block, sizeof(block)) > 0)
		continue;
	assert_int_equal(errno, ENOSPC);
	close(fd);
}

/* As cp --sparse=always would leave it. */
static void punch_out_zeros(void)
{
	static const uint8_t zeros[4 * KIB];
	uint8_t page[sizeof(zeros)];
	const int fd = open("pool", O_RDWR | O_CLOEXEC);

	for (off_t at = 0; pread(fd, page, sizeof(page), at) > 0; at += (off_t)sizeof(page))
		if (memcmp(page, zeros, sizeof(page)) == 0)
			assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			                           at, sizeof(page)),
			                 0);
	close(fd);
}

static void expect_no_room(int status)
{
	glob_t files;

	expect_status(status, RPKV_IO);
	expect_cause(ENOSPC);
	assert_int_equal(glob("new*", 0, NULL, &files), GLOB_NOMATCH);
}

static void no_pool_is_made_without_room(void **state)
{
	rpkv_options creating = smallest;
	rpkv *db = NULL;

	mount_small_disk(state);
	creating.create = true;
	expect_no_room(rpkv_create("new", &smallest));
	expect_no_room(rpkv_open("new", &creating, &db));
	expect_no_room(rpkv_salvage("pool", "new", NULL, NULL, NULL));
	expect_ok(rpkv_open("pool", NULL, &db));
	expect_no_room(rpkv_copy(db, "new", NULL, NULL, NULL));
	rpkv_close(db);
	expect_kept_key("pool");
}

static void a_sparse_pool_opens_only_with_room(void **state)
{
	struct host host = {0};
	rpkv *db = NULL;

	mount_small_disk(state);
	punch_out_zeros();
	take_all_room();
	expect_no_room(rpkv_open("pool", NULL, &db));
	expect_no_room(host_start(&host, "pool", ANY_TCP_PORT));
	expect_no_room(rpkv_salvage("pool", "new", NULL, NULL, NULL));
	assert_int_equal(unlink("ballast"), 0);
	expect_ok(rpkv_salvage("pool", "new", NULL, NULL, NULL));
	expect_kept_key("new");
	assert_int_equal(unlink("new"), 0);
	expect_kept_key("pool");
}

static void a_sparse_stranger_is_refused_without_room(void **state)
{
	rpkv *db = NULL;

	mount_small_disk(state);
	assert_int_equal(truncate("pool", 0), 0);
	assert_int_equal(truncate("pool", RPKV_MIN_POOL_SIZE), 0);
	take_all_room();
	expect_status(rpkv_open("pool", NULL, &db), RPKV_CORRUPT);
	expect_status(rpkv_salvage("pool", "new", NULL, NULL, NULL), RPKV_CORRUPT);
}

static void a_pool_needs_no_more_room_to_be_written(void **state)
{
	static uint8_t value[VALUE_BYTES];
	rpkv *db = NULL;

	mount_small_disk(state);
	punch_out_zeros();
	expect_ok(rpkv_open("pool", NULL, &db));
	take_all_room();
	for (uint64_t write = 0; write < RPKV_MIN_POOL_SIZE / VALUE_BYTES; write++) {
		const uint8_t key = write % 128;

		seeded_fill(value, sizeof(value), write);
		expect_ok(rpkv_put(db, &key, 1, value, sizeof(value)));
	}
	expect_ok(rpkv_check(db, NULL, NULL));
	rpkv_close(db);
	expect_kept_key("pool");
}

int main(void)
{
	static bool as_disk = true;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(no_pool_is_made_without_room, unmount),
		cmocka_unit_test_teardown(a_sparse_pool_opens_only_with_room, unmount),
		cmocka_unit_test_teardown(a_sparse_stranger_is_refused_without_room, unmount),
		cmocka_unit_test_teardown(a_pool_needs_no_more_room_to_be_written, unmount),
		{"nor_does_one_that_is_written_as_on_a_disk",
	         a_pool_needs_no_more_room_to_be_written, NULL, unmount, &as_disk},
	};

	if (mkdtemp(folder) == NULL) {
		perror(folder);
		return 1;
	}
	smallest.pool_size = RPKV_MIN_POOL_SIZE;
	namespace_error = enter_namespace() ? 0 : errno;

	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	rmdir(folder);
	return failures;
}
