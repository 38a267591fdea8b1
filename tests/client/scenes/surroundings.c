/* What a program may do around a handle: fork, close its standard streams, or only read. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/suite.h"

/* cmocka's assertions would jump back into the suite, in the child. */
#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d in the child: %s\n", __LINE__, rpkv_errmsg());    \
			_exit(1);                                                                  \
		}                                                                                  \
	} while (0)

static void expect_success_of(pid_t child)
{
	int status = -1;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

/*
 * Unlike glibc's, the allocator of Clang 14's ASan is not locked around a fork. If another thread
 * is in it just then, the child hangs at a later malloc or free.
 */
static void need_safe_fork(void)
{
#ifdef __has_feature
#if __has_feature(address_sanitizer)
	struct stat threads;

	/* The folder has two links, and one for each thread. */
	assert_int_equal(stat("/proc/self/task", &threads), 0);
	if (threads.st_nlink > 3)
		skip();
#endif
#endif
}

static bool is_refused(int status)
{
	return status == RPKV_INVALID && strstr(rpkv_errmsg(), "fork") != NULL;
}

static void count_result(void *count, const rpkv_result *result)
{
	*(int *)count += result->status == RPKV_OK;
}

static void try_every_call(rpkv *db, rpkv_cursor *cursor)
{
	const rpkv_change change = put_change("forked/child", "1");
	rpkv_item item = {.key = "k", .key_len = 1};
	char bytes[8];
	const rpkv_buffer buffer = {bytes, sizeof(bytes)};
	rpkv_store_stats stats;
	rpkv_cursor *another = NULL;
	size_t length;

	require(is_refused(put_text(db, "forked/child", "1")));
	require(is_refused(append_text(db, "forked/child", "1")));
	require(is_refused(delete_text(db, "forked/0")));
	require(is_refused(write_one(db, change)));
	require(is_refused(find_text(db, "forked/0", "1")));
	require(is_refused(rpkv_get_into(db, "k", 1, bytes, sizeof(bytes), &length)));
	require(is_refused(rpkv_read(db, &item, 1)));
	require(is_refused(rpkv_read_into(db, &item, &buffer, 1)));
	require(is_refused(rpkv_sync(db)));
	require(is_refused(rpkv_stats(db, &stats, sizeof(stats))));
	require(is_refused(rpkv_check(db, NULL, NULL)));
	require(is_refused(rpkv_copy(db, "/nonexistent/copy", NULL, NULL, NULL)));
	require(is_refused(rpkv_register(db, bytes, sizeof(bytes))));
	require(is_refused(rpkv_unregister(db, bytes)));
	require(is_refused(rpkv_cursor_open(db, NULL, 0, 0, &another)));
	require(is_refused(rpkv_cursor_open_range(db, NULL, 0, &another)));
	require(is_refused(rpkv_delete_range(db, &(rpkv_range){0}, NULL)));
	require(is_refused(rpkv_follow(db, NULL, 0, 0, &(rpkv_follower *){NULL})));
	require(is_refused(rpkv_keep_history(db, 1)) && is_refused(rpkv_grow(db, 1)) &&
	        is_refused(rpkv_upgrade(db)));
	require(is_refused(rpkv_cursor_next(cursor, &item)));
	require(is_refused(rpkv_submit_write(db, &change, 1, NULL, NULL)));
	require(is_refused(rpkv_submit_get(db, "k", 1, NULL, NULL)));
	require(is_refused(rpkv_poll(db, -1)));
	require(rpkv_pending(db) == 0 && rpkv_fd(db) == -1);
}

static void append_numbered(rpkv *db, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++)
		assert_ok(append_seeded(db, numbered_key("forked/", i).text, 5000, i));
}

/* As a daemon does, the child gives every descriptor's number to something else first. */
static void an_inherited_handle_does_nothing(void **state)
{
	rpkv *db = *state;
	rpkv_cursor *cursor = NULL;
	rpkv_item item;
	int go[2];
	int answered = 0;

	need_safe_fork();
	append_numbered(db, 0, 10);
	assert_ok(find_seeded(db, numbered_key("forked/", 0).text, 5000, 0));
	assert_ok(rpkv_cursor_open(db, "forked/", 7, RPKV_CURSOR_SNAPSHOT, &cursor));
	assert_ok(rpkv_cursor_next(cursor, &item));
	append_numbered(db, 10, 11);
	assert_true(rpkv_fd(db) >= 0);
	assert_ok(rpkv_submit_put(db, "forked/pending", 14, "1", 1, count_result, &answered));
	assert_int_equal(pipe(go), 0);

	const uint64_t reconnects = counters_of(db).reconnects;
	const pid_t child = fork();

	if (child == 0) {
		require(read(go[0], &(char){0}, 1) == 1);
		for (int fd = 3; fd < 100; fd++)
			require(dup2(STDERR_FILENO, fd) == fd);
		try_every_call(db, cursor);
		rpkv_cursor_close(cursor);
		rpkv_close(db);
		for (int fd = 3; fd < 100; fd++)
			require(fcntl(fd, F_GETFD) >= 0);
		_exit(0);
	}
	append_numbered(db, 11, 20);
	assert_int_equal(write(go[1], "x", 1), 1);
	expect_success_of(child);
	close(go[0]);
	close(go[1]);
	append_numbered(db, 20, 30);
	drain(db);
	assert_int_equal(answered, 1);
	for (size_t left = 9; left > 0; left--)
		assert_ok(rpkv_cursor_next(cursor, &item));
	rpkv_cursor_close(cursor);
	assert_int_equal(counters_of(db).reconnects, reconnects);
	rpkv_close(db);
	*state = NULL;
	*state = db = open_handle();
	assert_ok(rpkv_sync(db));
	for (size_t i = 0; i < 30; i++)
		assert_ok(find_seeded(db, numbered_key("forked/", i).text, 5000, i));
	assert_status(find_text(db, "forked/child", "1"), RPKV_NOT_FOUND);
}

static bool uses_rdma_device(void)
{
	return has_scheme("rdma://") || (has_scheme("ofi://") && !has_scheme("ofi://127."));
}

/* It never closes what it inherited. Where it needs the parent's RDMA device, it is told so. */
static void a_child_holds_no_lock_and_opens_the_address_itself(void **state)
{
	int go[2];

	need_safe_fork();
	assert_ok(append_text(*state, "heir", "parent"));
	assert_ok(rpkv_sync(*state));
	assert_int_equal(pipe(go), 0);

	const pid_t child = fork();

	if (child == 0) {
		rpkv *own = NULL;

		require(read(go[0], &(char){0}, 1) == 1);

		const int status = rpkv_open(store_address, &store_options, &own);

		if (uses_rdma_device()) {
			require(status == RPKV_UNSUPPORTED &&
			        strstr(rpkv_errmsg(), "fork") != NULL);
			_exit(0);
		}
		require(status == RPKV_OK);
		require(find_text(own, "heir", "parent again") == RPKV_OK);
		require(append_text(own, "heir", "child") == RPKV_OK && rpkv_sync(own) == RPKV_OK);
		rpkv_close(own);
		_exit(0);
	}
	for (int turn = 0; turn < 2; turn++) {
		assert_ok(put_text(*state, "heir", "parent again"));
		rpkv_close(*state);
		*state = turn == 0 ? open_handle() : NULL;
	}
	assert_int_equal(write(go[1], "x", 1), 1);
	expect_success_of(child);
	close(go[0]);
	close(go[1]);
	*state = open_handle();
	assert_ok(find_text(*state, "heir", uses_rdma_device() ? "parent again" : "child"));
}

/* It is the suite's first, so that it covers what the libraries open at their first use. */
static void no_standard_descriptor_is_taken(void **state)
{
	int saved[STDERR_FILENO + 1];
	rpkv *db = NULL;
	bool taken = false;

	(void)state;
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		saved[fd] = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
		close(fd);
	}

	const bool worked = rpkv_open(store_address, &store_options, &db) == RPKV_OK &&
	                    append_seeded(db, "quiet", 5000, 1) == RPKV_OK &&
	                    rpkv_sync(db) == RPKV_OK &&
	                    find_seeded(db, "quiet", 5000, 1) == RPKV_OK &&
	                    rpkv_fd(db) > STDERR_FILENO && delete_text(db, "quiet") == RPKV_OK;

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		taken |= fcntl(fd, F_GETFD) >= 0;
	rpkv_close(db);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		dup2(saved[fd], fd);
		close(saved[fd]);
	}
	assert_true(worked);
	assert_false(taken);
}

static void a_read_only_handle_reads_and_refuses_writes(void **state)
{
	rpkv_options options = store_options;
	rpkv *reader = NULL;

	options.read_only = true;
	assert_ok(put_text(*state, "shown", "1"));
	for (int alone = 0; alone < 2; alone++) {
		assert_ok(rpkv_open(store_address, &options, &reader));
		assert_status(put_text(reader, "shown", "2"), RPKV_READ_ONLY);
		assert_non_null(strstr(rpkv_errmsg(), "opened read-only"));
		assert_status(append_text(reader, "shown", "2"), RPKV_READ_ONLY);
		assert_status(write_one(reader, delete_change("shown")), RPKV_READ_ONLY);
		assert_status(rpkv_submit_delete(reader, "shown", 5, NULL, NULL), RPKV_READ_ONLY);
		assert_ok(rpkv_sync(reader));
		assert_ok(find_text(reader, "shown", "1"));
		assert_true(stats_of(reader).read_only);
		rpkv_close(reader);
		rpkv_close(*state);
		*state = NULL;
	}
	options.writer_name = "reader";
	assert_status(rpkv_open(store_address, &options, &reader), RPKV_INVALID);
}

static const struct CMUnitTest tests[] = {
	cmocka_unit_test(no_standard_descriptor_is_taken),
	CLIENT_TEST(an_inherited_handle_does_nothing),
	CLIENT_TEST(a_child_holds_no_lock_and_opens_the_address_itself),
	CLIENT_TEST(a_read_only_handle_reads_and_refuses_writes),
};

const struct test_table surroundings_tests = {"surroundings", tests, COUNT_OF(tests)};
