/* The byte stream: integrity, wake-ups and departure. */
#include "tests/support/scale.h"
#include "tests/transport/fixture.h"

#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

struct flow {
	size_t sent;
	size_t received;
	bool blocked;
};

static void push(struct fixture *f, struct link *link, struct flow *flow)
{
	flow->blocked = false;
	while (flow->sent < STREAM_BYTES && !flow->blocked) {
		const size_t length = random_size(&f->random, STREAM_BYTES - flow->sent);
		size_t sent = 0;

		assert_ok(transport->send(link, pattern + flow->sent, length, &sent));
		flow->sent += sent;
		flow->blocked = sent < length;
	}
}

static void pull(struct fixture *f, struct link *link, struct flow *flow)
{
	static uint8_t bytes[256 * KIB];
	size_t received = 0;

	assert_ok(
		transport->receive(link, bytes, random_size(&f->random, sizeof(bytes)), &received));
	assert_true(received <= flow->sent - flow->received);
	assert_int_equal(memcmp(bytes, pattern + flow->received, received), 0);
	flow->received += received;
}

static void streams_arrive_whole_both_ways_under_back_pressure(void **state)
{
	struct fixture *f = *state;
	struct link *links[2] = {f->client, f->server};
	struct flow flows[2] = {{0}, {0}};

	while (flows[0].received < STREAM_BYTES || flows[1].received < STREAM_BYTES) {
		push(f, links[0], &flows[0]);
		push(f, links[1], &flows[1]);
		sleep_on_both(links, (bool[2]){flows[0].blocked, flows[1].blocked}, NULL);
		pull(f, links[1], &flows[0]);
		pull(f, links[0], &flows[1]);
	}
}

/* Ends when its peer leaves. It asserts nothing, since cmocka serves one thread. */
static void *echo(void *link)
{
	uint8_t bytes[3000];
	size_t length = 0;
	size_t sent = 0;

	while (transport->receive(link, bytes, sizeof(bytes), &length) == RPKV_OK) {
		if (length == 0)
			link_sleep(link, false, NEVER);
		for (size_t done = 0; done < length; done += sent) {
			if (transport->send(link, bytes + done, length - done, &sent) != RPKV_OK)
				return NULL;
			if (sent == 0)
				link_sleep(link, true, NEVER);
		}
	}
	return NULL;
}

static void sleeping_threads_miss_no_wake_up(void **state)
{
	struct fixture *f = *state;
	struct link *server = f->server;
	pthread_t thread;

	f->server = NULL;
	assert_int_equal(pthread_create(&thread, NULL, echo, server), 0);
	for (size_t round = 0; round < scaled(1000); round++) {
		const size_t length = random_size(&f->random, 8 * KIB);

		send_all(f->client, pattern + round, length);
		expect_bytes(f->client, pattern + round, length);
	}
	hang_up(&f->client);
	pthread_join(thread, NULL);
	f->server = server;
}

static void epoll_set_wakes_a_blocked_sender(void **state)
{
	static uint8_t bytes[64 * KIB];
	struct fixture *f = *state;
	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event event;
	size_t unread = 0;
	size_t moved = 0;

	assert_ok(link_watch(f->server, epoll_fd, f));
	do {
		assert_ok(transport->send(f->server, pattern, sizeof(bytes), &moved));
		unread += moved;
		assert_true(unread < GIB);
		transport->woken(f->server);
	} while (moved > 0 || link_arm(f->server, true));
	for (; unread > 0; unread -= moved) {
		sleep_on(f->client, false);
		assert_ok(transport->receive(f->client, bytes, sizeof(bytes), &moved));
	}
	assert_int_equal(wait_for_events(epoll_fd, &event, 1, clock_now_ns() + PATIENCE_NS), 1);
	assert_ptr_equal(event.data.ptr, f);
	hang_up(&f->server);
	assert_int_equal(wait_for_events(epoll_fd, &event, 1, 0), 0);
	close(epoll_fd);
}

static void bytes_sent_before_departure_come_before_the_error(void **state)
{
	struct fixture *f = *state;
	size_t count = 0;

	send_all(f->server, pattern, 100);
	expect_bytes(f->client, pattern, 1);
	hang_up(&f->server);
	for (const uint64_t deadline = clock_now_ns() + PATIENCE_NS;
	     transport->send(f->client, pattern, 1, &count) == RPKV_OK;) {
		assert_true(clock_now_ns() < deadline);
		transport->woken(f->client);
	}
	count = 0;
	assert_int_equal(receive_until_failure(f->client, &count), RPKV_IO);
	assert_int_equal(count, 99);
	assert_int_equal(transport->send(f->client, pattern, 1, &count), RPKV_IO);
	assert_true(link_arm(f->client, false));
}

static size_t count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	while (directory != NULL && readdir(directory) != NULL)
		count++;
	assert_true(directory != NULL && closedir(directory) == 0);
	return count;
}

static void connections_leave_no_descriptor_behind(void **state)
{
	struct fixture *f = *state;
	const size_t before = count_descriptors();

	for (int i = 0; i < 10; i++) {
		assert_int_not_equal(join(f, &no_secret, RPKV_DENIED), RPKV_OK);
		assert_ok(join(f, &f->secret, RPKV_OK));
	}
	assert_int_equal(count_descriptors(), before);
}

int run_stream_cases(void)
{
	const struct CMUnitTest stream_cases[] = {
		LINKED(streams_arrive_whole_both_ways_under_back_pressure),
		LINKED(sleeping_threads_miss_no_wake_up),
		LINKED(epoll_set_wakes_a_blocked_sender),
		LINKED(bytes_sent_before_departure_come_before_the_error),
		LINKED(connections_leave_no_descriptor_behind),
	};

	return cmocka_run_group_tests(stream_cases, NULL, NULL);
}
