/* What only shared memory meets: a guard in place of revocation, and a socket that is a file. */
#include "tests/transport/fixture.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transport/shm/link.h"

#define GUARD 7

/* All but the region's first word, which is its guard. */
static void open_guarded_window(struct fixture *f)
{
	const struct region region = {.base = f->region + 8,
	                              .length = REGION_BYTES - 8,
	                              .writable = true,
	                              .fd = f->region_fd,
	                              .file_bytes = REGION_BYTES,
	                              .file_offset = 8,
	                              .guard_value = GUARD};
	struct region_key key;

	f->region[0] = GUARD;
	assert_ok(one_sided->expose(f->listener, &region, &f->exposure));
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	assert_ok(one_sided->attach(f->client, &key, &f->window));
}

static bool is_locked(const struct fixture *f)
{
	struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

	assert_int_equal(fcntl(f->region_fd, F_OFD_GETLK, &range), 0);
	return range.l_type != F_UNLCK;
}

static void a_writer_holds_its_range_and_heeds_the_guard(void **state)
{
	struct fixture *f = *state;

	open_guarded_window(f);
	assert_false(is_locked(f));
	write_all(f, 0, pattern, 64);
	assert_ok(flush(f));
	assert_true(is_locked(f));
	f->region[0] = 0;
	write_all(f, 64, pattern, 64);
	assert_error(flush(f), RPKV_FENCED, "taken the region back");
	hang_up(&f->server);
	assert_true(is_locked(f));
	one_sided->detach(f->client, f->window);
	f->window = NULL;
	assert_false(is_locked(f));
}

static void a_late_first_write_changes_nothing(void **state)
{
	struct fixture *f = *state;

	open_guarded_window(f);
	f->region[0] = 0;
	write_all(f, 0, pattern, 64);
	assert_error(flush(f), RPKV_FENCED, "taken the region back");
	assert_memory_equal(f->region + 8, (uint8_t[64]){0}, 64);
}

static void wild_counters_fail_the_link_alone(void **state)
{
	struct fixture *f = *state;
	const struct shm_link *client = (struct shm_link *)f->client;
	uint8_t byte;
	size_t received;

	assert_int_not_equal(ftruncate(client->files[SHM_RINGS_FILE].fd, 0), 0);
	atomic_store(&client->own->sent, RING_BYTES + 1);
	assert_error(transport->receive(f->server, &byte, 1, &received), RPKV_INVALID, "counters");
	assert_ok(join(f, &f->secret, RPKV_OK));
}

static void the_socket_is_private_and_replaces_only_a_dead_one(void **state)
{
	struct fixture *f = *state;
	struct listener *second = NULL;
	struct stat file;

	assert_int_equal(stat(listen_address.host, &file), 0);
	assert_int_equal(file.st_mode & 0777, 0600);
	assert_error(transport->listen(&listen_address, f->gate, &second), RPKV_BUSY, "in use");
	transport->stop(f->listener);
	f->listener = NULL;
	assert_int_equal(mknod(listen_address.host, S_IFREG | 0600, 0), 0);
	assert_error(transport->listen(&listen_address, f->gate, &second), RPKV_BUSY, "no socket");
	assert_int_equal(unlink(listen_address.host), 0);
	assert_int_equal(mknod(listen_address.host, S_IFSOCK | 0600, 0), 0);
	assert_ok(transport->listen(&listen_address, f->gate, &f->listener));
}

int run_shm_cases(void)
{
	const struct CMUnitTest shm_cases[] = {
		LINKED(a_writer_holds_its_range_and_heeds_the_guard),
		LINKED(a_late_first_write_changes_nothing),
		LINKED(wild_counters_fail_the_link_alone),
		LINKED(the_socket_is_private_and_replaces_only_a_dead_one),
	};

	return cmocka_run_group_tests(shm_cases, NULL, NULL);
}
