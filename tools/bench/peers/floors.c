/*
 * The least that the machine asks for a group of writes, with no index and no checksum:
 * bare-flush:FOLDER streams them into a mapping and fences; bare-sync:FOLDER writes and syncs
 * blocks that exist already; bare-socket: sends them over loopback to a spinning thread that
 * answers.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "tools/bench/peers/peers.h"
#include "tools/kvbench/drivers/grouping.h"

#define MAPPED_BYTES (256 * MIB)
#define SYNCED_BYTES (16 * MIB)

struct floor {
	int fd;
	int echo_fd;
	pthread_t echo;
	uint8_t *mapping;
	uint64_t tail;
	struct buffer group;
};

static int make_floor(int fd, void **store)
{
	struct floor *made = fd < 0 ? NULL : calloc(1, sizeof(*made));

	if (made == NULL)
		return fail_errno("cannot set up the floor; check its folder");
	made->fd = fd;
	made->echo_fd = -1;
	*store = made;
	return RPKV_OK;
}

static void close_floor(void *store)
{
	struct floor *floor = store;

	close(floor->fd);
	if (floor->echo_fd >= 0) {
		pthread_join(floor->echo, NULL);
		close(floor->echo_fd);
	}
	if (floor->mapping != NULL)
		munmap(floor->mapping, MAPPED_BYTES);
	buffer_free(&floor->group);
	free(floor);
}

/* Behind a word that holds the group's length. */
static int gather(struct floor *floor, const struct pair *pairs, size_t count)
{
	uint64_t length = sizeof(length);

	for (size_t i = 0; i < count; i++)
		length += align_up(pairs[i].key_len + pairs[i].value_len, 8);
	if (length > SYNCED_BYTES)
		return fail(RPKV_INVALID, "a floor takes groups of up to 16 MiB; lower the depth");
	buffer_clear(&floor->group);

	uint8_t *next = buffer_extend(&floor->group, length);

	if (next == NULL)
		return RPKV_IO;
	memcpy(next, &length, sizeof(length));
	next += sizeof(length);
	for (size_t i = 0; i < count; i++) {
		memcpy(next, pairs[i].key, pairs[i].key_len);
		memcpy(next + pairs[i].key_len, pairs[i].value, pairs[i].value_len);
		next += align_up(pairs[i].key_len + pairs[i].value_len, 8);
	}
	return RPKV_OK;
}

static uint64_t take_place(struct floor *floor, uint64_t limit)
{
	const uint64_t length = buffer_length(&floor->group);
	const uint64_t place = floor->tail + length <= limit ? floor->tail : 0;

	floor->tail = place + length;
	return place;
}

static int open_mapping(const char *folder, const struct store_settings *settings, void **store)
{
	const int status = make_floor(open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600), store);

	(void)settings;
	if (status != RPKV_OK)
		return status;

	struct floor *floor = *store;
	void *mapping = fallocate(floor->fd, 0, 0, MAPPED_BYTES) != 0
	                        ? MAP_FAILED
	                        : mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
	                               floor->fd, 0);

	if (mapping == MAP_FAILED)
		return fail_errno("cannot map a file in %s", folder);
	floor->mapping = memset(mapping, 1, MAPPED_BYTES);
	return RPKV_OK;
}

static int flush_pairs(void *store, const struct pair *pairs, size_t count)
{
	struct floor *floor = store;
	const int status = gather(floor, pairs, count);

	if (status != RPKV_OK)
		return status;
	flush_copy(floor->mapping + take_place(floor, MAPPED_BYTES), buffer_data(&floor->group),
	           buffer_length(&floor->group));
	flush_fence();
	return RPKV_OK;
}

static int open_file(const char *folder, const struct store_settings *settings, void **store)
{
	static const uint8_t zeros[4096];
	const int fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);

	(void)settings;
	for (uint64_t done = 0; fd >= 0 && done < SYNCED_BYTES; done += sizeof(zeros))
		if (write(fd, zeros, sizeof(zeros)) != sizeof(zeros))
			return fail_errno("cannot fill a file in %s", folder);
	return make_floor(fd >= 0 && fsync(fd) == 0 ? fd : -1, store);
}

static int sync_pairs(void *store, const struct pair *pairs, size_t count)
{
	struct floor *floor = store;
	const int status = gather(floor, pairs, count);
	const size_t length = buffer_length(&floor->group);

	if (status != RPKV_OK)
		return status;
	if (pwrite(floor->fd, buffer_data(&floor->group), length,
	           (off_t)take_place(floor, SYNCED_BYTES)) != (ssize_t)length ||
	    fdatasync(floor->fd) != 0)
		return fail_errno("cannot write the floor's file");
	return RPKV_OK;
}

static ssize_t spin_for_bytes(int fd, void *bytes, size_t capacity)
{
	ssize_t count;

	while ((count = recv(fd, bytes, capacity, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
		;
	return count;
}

static void *answer_groups(void *store)
{
	const int fd = ((struct floor *)store)->echo_fd;
	uint8_t bytes[64 * KIB];
	uint64_t left = 0;
	ssize_t count;

	while ((count = spin_for_bytes(fd, bytes, sizeof(bytes))) > 0) {
		left = (left == 0 ? load_u64(bytes) : left) - (uint64_t)count;
		if (left == 0)
			send(fd, bytes, 1, MSG_NOSIGNAL);
	}
	return NULL;
}

static int open_socket(const char *place, const struct store_settings *settings, void **store)
{
	struct sockaddr_in name = {.sin_family = AF_INET,
	                           .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t length = sizeof(name);
	const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;

	(void)place;
	(void)settings;
	if (bind(listener, (struct sockaddr *)&name, length) != 0 || listen(listener, 1) != 0 ||
	    getsockname(listener, (struct sockaddr *)&name, &length) != 0 ||
	    connect(fd, (struct sockaddr *)&name, length) != 0 || make_floor(fd, store) != RPKV_OK)
		return fail_errno("cannot connect over loopback");

	struct floor *floor = *store;

	floor->echo_fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	close(listener);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(floor->echo_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	errno = pthread_create(&floor->echo, NULL, answer_groups, floor);
	return errno == 0 ? RPKV_OK : fail_errno("cannot start the floor's thread");
}

static int send_pairs(void *store, const struct pair *pairs, size_t count)
{
	struct floor *floor = store;
	const int status = gather(floor, pairs, count);
	const size_t length = buffer_length(&floor->group);
	uint8_t answer;

	if (status != RPKV_OK)
		return status;
	if (send(floor->fd, buffer_data(&floor->group), length, MSG_NOSIGNAL) != (ssize_t)length ||
	    spin_for_bytes(floor->fd, &answer, 1) != 1)
		return fail_errno("the floor's round trip failed");
	return RPKV_OK;
}

static int open_bare_flush(const struct store_settings *settings, bool create, void **handle)
{
	static const struct grouping_store calls = {open_mapping, close_floor, NULL, flush_pairs,
	                                            NULL};

	(void)create;
	return grouping_open(&calls, settings, handle);
}

static int open_bare_sync(const struct store_settings *settings, bool create, void **handle)
{
	static const struct grouping_store calls = {open_file, close_floor, NULL, sync_pairs, NULL};

	(void)create;
	return grouping_open(&calls, settings, handle);
}

static int open_bare_socket(const struct store_settings *settings, bool create, void **handle)
{
	static const struct grouping_store calls = {open_socket, close_floor, NULL, send_pairs,
	                                            NULL};

	(void)create;
	return grouping_open(&calls, settings, handle);
}

const struct driver driver_bare_flush = GROUPING_DRIVER(open_bare_flush);
const struct driver driver_bare_sync = GROUPING_DRIVER(open_bare_sync);
const struct driver driver_bare_socket = GROUPING_DRIVER(open_bare_socket);
