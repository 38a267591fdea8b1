/* Forks beside a server, beside a writer that then dies, and beside threads that open pools. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "rpkv.h"
#include "rpkv_server.h"
#include "tests/support/child_server.h"
#include "tests/support/scratch.h"

static struct scratch scratch;
static char tcp_address[64] = "tcp://127.0.0.1:0";
static rpkv_server *server;
static pthread_t serving;

static void *serve(void *unused)
{
	(void)unused;
	rpkv_server_run(server);
	return NULL;
}

static bool start_server(void)
{
	const char *const listen[] = {tcp_address, scratch.shm_address};
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;

	options.pool = scratch.pool;
	options.listen = listen;
	options.listen_count = 2;
	if (rpkv_server_open(&options, &server) != RPKV_OK)
		return false;
	snprintf(tcp_address, sizeof(tcp_address), "%s", rpkv_server_address(server, 0));
	return pthread_create(&serving, NULL, serve, NULL) == 0;
}

static void stop_server(void)
{
	rpkv_server_stop(server);
	pthread_join(serving, NULL);
	rpkv_server_close(server);
}

static int make_scratch(void **state)
{
	(void)state;
	return !scratch_has_tmpfs() || scratch_on_tmpfs(&scratch) ? 0 : -1;
}

static int remove_scratch(void **state)
{
	(void)state;
	scratch_remove(&scratch);
	return 0;
}

static bool takes_a_put(const char *address)
{
	rpkv *db = NULL;
	const bool done = rpkv_open(address, NULL, &db) == RPKV_OK &&
	                  rpkv_append(db, "k", 1, "v", 1) == RPKV_OK && rpkv_sync(db) == RPKV_OK;

	rpkv_close(db);
	return done;
}

static void expect_success_of(pid_t child)
{
	int status = -1;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

/* Lives, with all that it inherited, until the returned descriptor is closed. */
static int fork_a_bystander(pid_t *bystander)
{
	int ends[2];

	if (pipe(ends) != 0)
		abort();
	*bystander = fork();
	if (*bystander == 0) {
		close(ends[1]);
		_exit((int)read(ends[0], &(char){0}, 1));
	}
	close(ends[0]);
	return ends[1];
}

static void an_inherited_server_does_nothing_and_holds_nothing(void **state)
{
	pid_t bystander;
	char *text = NULL;

	(void)state;
	if (!scratch_has_tmpfs())
		skip();
	assert_true(start_server());

	const int leash = fork_a_bystander(&bystander);
	const pid_t child = fork();

	if (child == 0) {
		const bool refused = rpkv_server_run(server) == RPKV_INVALID &&
		                     rpkv_server_metrics(server, &text) == RPKV_INVALID &&
		                     strstr(rpkv_errmsg(), "fork") != NULL;

		rpkv_server_stop(server);
		rpkv_server_close(server);
		_exit(!refused || !takes_a_put(scratch.shm_address));
	}
	expect_success_of(child);
	assert_true(takes_a_put(scratch.shm_address) && takes_a_put(tcp_address));
	/* The pool, the port and the socket are all free, though the bystander lives. */
	stop_server();
	assert_true(start_server());
	stop_server();
	close(leash);
	expect_success_of(bystander);
}

static void a_dead_writers_child_keeps_neither_its_link_nor_its_lease(void **state)
{
	rpkv_store_stats stats;
	rpkv *db = NULL;
	int alive[2];

	(void)state;
	if (!scratch_has_tmpfs())
		skip();
	assert_true(start_server());
	assert_int_equal(pipe(alive), 0);

	const pid_t writer = fork();

	if (writer == 0) {
		close(alive[1]);
		if (rpkv_open(scratch.shm_address, NULL, &db) != RPKV_OK ||
		    rpkv_append(db, "k", 1, "v", 1) != RPKV_OK)
			_exit(1);
		_exit(fork() == 0 ? (int)read(alive[0], &(char){0}, 1) : 0);
	}
	expect_success_of(writer);
	assert_int_equal(rpkv_open(tcp_address, NULL, &db), RPKV_OK);
	for (int waited_ms = 0; rpkv_stats(db, &stats, sizeof(stats)) != RPKV_OK ||
	                        stats.connections > 1 || stats.client_leases > 0;
	     usleep(1000))
		assert_true(waited_ms++ < 30000);
	rpkv_close(db);
	close(alive[0]);
	close(alive[1]);
	stop_server();
}

static void a_server_takes_no_standard_descriptor(void **state)
{
	(void)state;
	if (!scratch_has_tmpfs())
		skip();

	const pid_t child = fork();

	if (child == 0) {
		rpkv *db = NULL;

		for (int fd = 0; fd <= STDERR_FILENO; fd++)
			close(fd);

		const bool served = start_server() && takes_a_put(tcp_address) &&
		                    rpkv_open(scratch.shm_address, NULL, &db) == RPKV_OK &&
		                    rpkv_append(db, "k", 1, "v", 1) == RPKV_OK;

		/*
		 * Each is closed, which sets every bit, or is a stand-in of the serving thread's.
		 */
		for (int fd = 0; fd <= STDERR_FILENO; fd++)
			if (!(fcntl(fd, F_GETFL) & O_PATH))
				_exit(2);
		_exit(!served);
	}
	expect_success_of(child);
}

/* The allocator's caches of small blocks count as in use. */
static void expect_child_to_free(const char *address)
{
	static const char value[300000];
	const size_t slack = 32 << 10;
	const struct mallinfo2 before = mallinfo2();
	rpkv *db = NULL;

	assert_int_equal(rpkv_open(address, NULL, &db), RPKV_OK);
	assert_int_equal(rpkv_put(db, "k", 1, value, sizeof(value)), RPKV_OK);

	const pid_t child = fork();

	if (child == 0) {
		rpkv_close(db);

		const struct mallinfo2 after = mallinfo2();

		_exit(after.uordblks + after.hblkhd > before.uordblks + before.hblkhd + slack);
	}
	expect_success_of(child);
	rpkv_close(db);
}

static void closing_an_inherited_handle_frees_its_memory(void **state)
{
	struct child_server elsewhere = {.pool = scratch.pool, .listen = scratch.shm_address};

	(void)state;
	if (!scratch_has_tmpfs())
		skip();
	/* libpmemobj keeps some memory from its first use on. */
	assert_true(takes_a_put(scratch.pool));
	expect_child_to_free(scratch.pool);
	assert_true(child_server_restart(&elsewhere));
	expect_child_to_free(scratch.shm_address);
	assert_true(child_server_stop(&elsewhere));
}

static atomic_bool forking;

static void *open_and_close(void *failures)
{
	while (forking) {
		*(int *)failures += !takes_a_put(scratch.pool);
		usleep(3000);
	}
	return NULL;
}

static void a_fork_may_come_at_any_moment_of_another_threads_open(void **state)
{
	pthread_t thread;
	int failures = 0;

	(void)state;
	if (!scratch_has_tmpfs())
		skip();
	forking = true;
	assert_int_equal(pthread_create(&thread, NULL, open_and_close, &failures), 0);
	for (unsigned i = 0; i < 100; i++) {
		usleep(i * 37 % 4000);

		const pid_t child = fork();

		if (child == 0)
			_exit(!takes_a_put(scratch.pool));
		expect_success_of(child);
	}
	forking = false;
	pthread_join(thread, NULL);
	assert_int_equal(failures, 0);
}

#define FORK_TEST(test) cmocka_unit_test_setup_teardown(test, make_scratch, remove_scratch)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FORK_TEST(an_inherited_server_does_nothing_and_holds_nothing),
		FORK_TEST(a_dead_writers_child_keeps_neither_its_link_nor_its_lease),
		FORK_TEST(a_server_takes_no_standard_descriptor),
		FORK_TEST(closing_an_inherited_handle_frees_its_memory),
		FORK_TEST(a_fork_may_come_at_any_moment_of_another_threads_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
