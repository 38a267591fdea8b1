/* Drives both ends of the transport that argv[1], a listen address, names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* kv/base/error.h has its own */

#include <dirent.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/wait.h"
#include "transport/rdma_link.h"
#include "transport/resolve.h"

#define SEED UINT64_C(0x9e3779b97f4a7c15)
#define PATIENCE_NS (60 * NS_PER_S) /* only so that a hang ends */
#define STREAM_BYTES (6 * MIB)
#define REGION_BYTES MIB

#define assert_ok(call) expect_status(call, RPKV_OK, "", __LINE__)
#define assert_error(call, status, words) expect_status(call, status, words, __LINE__)

static struct address listen_address;
static const struct transport *transport;
static const struct one_sided *one_sided;
static const struct secret no_secret;
static uint8_t pattern[STREAM_BYTES];

struct fixture {
	struct secret secret;
	struct gate *gate;
	struct listener *listener;
	struct link *client;
	struct link *server;
	uint8_t *region;
	struct exposure *exposure;
	struct window *window;
	uint64_t random;
};

static void expect_status(int status, int expected, const char *words, int line)
{
	if (status == expected && strstr(rpkv_errmsg(), words) != NULL)
		return;
	print_error("status %d, expected %d \"%s\": %s\n", status, expected, words, rpkv_errmsg());
	_fail(__FILE__, line);
}

static uint64_t next_random(uint64_t *state)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	*state ^= *state << 17;
	return *state;
}

/* From 1 to `limit`, with small sizes as likely as large ones. */
static size_t random_size(uint64_t *state, size_t limit)
{
	const uint64_t scale = (uint64_t)2 << next_random(state) % 18;

	return 1 + next_random(state) % min_u64(scale, limit);
}

static int load_secret(const char *text, struct secret *secret)
{
	char path[] = "/tmp/rpkv-auth-XXXXXX";
	const int fd = mkstemp(path);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	close(fd);

	const int status = secret_load(path, secret);

	unlink(path);
	return status;
}

/* A lost wake-up shows as a sleep that lasts until the deadline. */
static void sleep_on(struct link *link, bool blocked)
{
	const uint64_t deadline = clock_now_ns() + PATIENCE_NS;

	link_sleep(link, blocked, deadline);
	assert_true(clock_now_ns() < deadline);
}

/* Sleeps until either link, or the listener, has news. Each may be NULL. */
static void sleep_on_both(struct link *links[2], const bool blocked[2], struct listener *listener)
{
	struct pollfd watch[1 + 2 * LINK_DESCRIPTORS] = {
		{.fd = listener != NULL ? listener->fd : -1, .events = POLLIN}};
	size_t count = 1;

	for (size_t i = 0; i < 2; i++) {
		if (links[i] == NULL)
			continue;
		if (link_arm(links[i], blocked[i]))
			return;
		memcpy(&watch[count], links[i]->watch, sizeof(links[i]->watch));
		count += LINK_DESCRIPTORS;
	}
	assert_true(wait_for_descriptors(watch, count, clock_now_ns() + PATIENCE_NS));
	for (size_t i = 0; i < 2; i++)
		if (links[i] != NULL)
			transport->woken(links[i]);
}

static void hang_up(struct link **link)
{
	link_close(*link);
	*link = NULL;
}

static int serve_handshake(struct fixture *f)
{
	const int status = f->server == NULL ? transport->accept(f->listener, &f->server) : RPKV_OK;

	return status == RPKV_OK ? transport->establish(f->server) : status;
}

/* Connects anew. Returns the client's status, and leaves its error set. */
static int join(struct fixture *f, const struct secret *secret, int expected_by_server)
{
	struct failure client_failure = {0};
	int client = RPKV_AGAIN;
	int server = RPKV_AGAIN;

	hang_up(&f->client);
	hang_up(&f->server);
	assert_ok(transport->connect(&f->listener->address, secret, 0, &f->client));
	while (client == RPKV_AGAIN || server == RPKV_AGAIN) {
		struct link *waiting[2] = {client == RPKV_AGAIN ? f->client : NULL,
		                           server == RPKV_AGAIN ? f->server : NULL};

		sleep_on_both(waiting, (bool[2]){false, false}, f->listener);
		if (client == RPKV_AGAIN)
			client = transport->establish(f->client);
		if (client != RPKV_AGAIN && client != RPKV_OK)
			failure_keep(&client_failure, client);
		if (server == RPKV_AGAIN)
			server = serve_handshake(f);
	}
	assert_int_equal(server, expected_by_server);
	return failure_report(&client_failure);
}

static int set_up(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	*state = f;
	if (f == NULL)
		return -1;
	f->random = SEED;
	f->region =
		mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(f->region, MAP_FAILED);
	assert_ok(load_secret("open sesame\n", &f->secret));
	assert_ok(gate_open(&f->secret, &f->gate));
	assert_ok(transport->listen(&listen_address, f->gate, &f->listener));
	assert_ok(join(f, &f->secret, RPKV_OK));
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	if (f->window != NULL)
		one_sided->detach(f->client, f->window);
	link_close(f->client);
	link_close(f->server);
	if (f->exposure != NULL)
		one_sided->revoke(f->exposure);
	if (f->listener != NULL)
		transport->stop(f->listener);
	gate_close(f->gate);
	munmap(f->region, REGION_BYTES);
	free(f);
	return 0;
}

static void send_all(struct link *link, const uint8_t *bytes, size_t length)
{
	for (size_t done = 0, sent = 0; done < length; done += sent) {
		assert_ok(transport->send(link, bytes + done, length - done, &sent));
		if (sent == 0)
			sleep_on(link, true);
	}
}

static void expect_bytes(struct link *link, const uint8_t *expected, size_t length)
{
	uint8_t bytes[1000];

	for (size_t done = 0, received = 0; done < length; done += received) {
		assert_ok(transport->receive(link, bytes, min_u64(sizeof(bytes), length - done),
		                             &received));
		assert_memory_equal(bytes, expected + done, received);
		if (received == 0)
			sleep_on(link, false);
	}
}

/* Returns the failure, and counts the bytes that came before it. */
static int receive_until_failure(struct link *link, size_t *total)
{
	uint8_t byte = 0;

	for (size_t received = 0;; *total += received) {
		const int status = transport->receive(link, &byte, 1, &received);

		if (status != RPKV_OK)
			return status;
		if (received == 0)
			sleep_on(link, false);
	}
}

/* Admission */

static void auth_file_is_checked_and_its_line_end_ignored(void **state)
{
	struct secret bare;
	struct secret other;

	(void)state;
	assert_ok(load_secret("word", &bare));
	assert_ok(load_secret("word\r\n", &other));
	assert_memory_equal(bare.key, other.key, sizeof(bare.key));
	assert_ok(load_secret("word\n\n", &other));
	assert_memory_not_equal(bare.key, other.key, sizeof(bare.key));
	assert_error(load_secret("\n", &other), RPKV_INVALID, "empty");
	assert_error(secret_load("/nonexistent/auth", &other), RPKV_IO, "/nonexistent/auth");
	assert_false(other.present);
}

static void gate_refuses_replays_even_once_it_has_forgotten_them(void **state)
{
	struct fixture *f = *state;
	uint8_t first[GREETING_BYTES];
	uint8_t later[GREETING_BYTES];

	greeting_make(&f->secret, first);
	assert_ok(gate_admit(f->gate, first));
	assert_error(gate_admit(f->gate, first), RPKV_DENIED, "replay");
	for (int i = 0; i < 50000; i++) {
		greeting_make(&f->secret, later);
		gate_admit(f->gate, later);
	}
	assert_int_equal(gate_admit(f->gate, first), RPKV_DENIED);
}

static void gate_refuses_altered_and_stale_greetings(void **state)
{
	enum {
		VERSION_AT = 4,
		TIME_AT = 8,
		MAC_AT = 32
	};
	struct fixture *f = *state;
	const uint64_t an_hour_ago = clock_wall_ms() - UINT64_C(3600000);
	uint8_t greeting[GREETING_BYTES];

	for (size_t i = 0; i < GREETING_BYTES; i++) {
		greeting_make(&f->secret, greeting);
		greeting[i] ^= 2;
		assert_int_equal(gate_admit(f->gate, greeting),
		                 i == VERSION_AT || i == VERSION_AT + 1 ? RPKV_UNSUPPORTED
		                                                        : RPKV_DENIED);
	}
	greeting_make(&f->secret, greeting);
	memcpy(greeting + TIME_AT, &an_hour_ago, sizeof(an_hour_ago));
	crypto_generichash(greeting + MAC_AT, GREETING_BYTES - MAC_AT, greeting, MAC_AT,
	                   f->secret.key, sizeof(f->secret.key));
	assert_error(gate_admit(f->gate, greeting), RPKV_DENIED, "skew");
}

static void strangers_are_refused_and_the_listener_goes_on(void **state)
{
	struct fixture *f = *state;
	/* An RDMA rejection carries no reason. */
	const int refusal = listen_address.scheme == SCHEME_RDMA ? RPKV_IO : RPKV_DENIED;
	struct secret wrong;

	assert_ok(load_secret("open barley", &wrong));
	assert_error(join(f, &wrong, RPKV_DENIED), refusal, "--auth-file");
	assert_error(join(f, &no_secret, RPKV_DENIED), refusal, "--auth-file");
	assert_ok(join(f, &f->secret, RPKV_OK));

	hang_up(&f->client);
	hang_up(&f->server);
	transport->stop(f->listener);
	gate_close(f->gate);
	assert_ok(gate_open(&no_secret, &f->gate));
	assert_ok(transport->listen(&listen_address, f->gate, &f->listener));
	assert_ok(join(f, &no_secret, RPKV_OK));
	assert_ok(join(f, &wrong, RPKV_OK));
}

static void address_in_use_is_busy(void **state)
{
	struct fixture *f = *state;
	struct listener *second = NULL;

	assert_error(transport->listen(&f->listener->address, f->gate, &second), RPKV_BUSY,
	             "in use");
}

static int establish(struct link *link)
{
	int status = RPKV_OK;

	while ((status = transport->establish(link)) == RPKV_AGAIN)
		sleep_on(link, false);
	return status;
}

static void absent_server_is_worth_another_try(void **state)
{
	struct fixture *f = *state;
	const struct address address = f->listener->address;

	hang_up(&f->client);
	hang_up(&f->server);
	transport->stop(f->listener);
	f->listener = NULL;

	const int status = transport->connect(&address, &f->secret, 0, &f->client);

	assert_error(status == RPKV_OK ? establish(f->client) : status, RPKV_IO, "server listens");
}

/* The stream */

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
	for (size_t round = 0; round < 1000; round++) {
		const size_t length = random_size(&f->random, 2 * SLOT_BYTES);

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

/* tcp:// */

static void await_caller(const struct fixture *f)
{
	struct pollfd listening = {.fd = f->listener->fd, .events = POLLIN};

	assert_true(wait_for_descriptors(&listening, 1, clock_now_ns() + PATIENCE_NS));
}

static int dial(const struct fixture *f)
{
	struct endpoint endpoint;

	assert_ok(resolve_endpoint(&f->listener->address, 0, &endpoint));

	const int fd = socket(endpoint.any.sa_family, SOCK_STREAM, 0);

	assert_int_equal(connect(fd, &endpoint.any, endpoint.length), 0);
	await_caller(f);
	return fd;
}

static void other_protocols_are_named_at_both_ends(void **state)
{
	struct fixture *f = *state;
	int fd = dial(f);

	hang_up(&f->client);
	hang_up(&f->server);
	assert_int_equal(write(fd, "PING\r\n", 6), 6);
	assert_ok(transport->accept(f->listener, &f->server));
	assert_error(establish(f->server), RPKV_DENIED, "no rpkv greeting");
	close(fd);

	assert_ok(transport->connect(&f->listener->address, &f->secret, 0, &f->client));
	await_caller(f);
	fd = accept(f->listener->fd, NULL, NULL);
	assert_int_equal(write(fd, "-ERR\r\n", 6), 6);
	assert_error(establish(f->client), RPKV_UNSUPPORTED, "no rpkv server");
	close(fd);
}

static void accept_without_descriptors_turns_the_caller_away(void **state)
{
	struct fixture *f = *state;
	const int caller = dial(f);
	const int lowest_free = dup(caller);
	struct link *link = NULL;
	struct rlimit limit;

	close(lowest_free);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max});

	const int first = transport->accept(f->listener, &link);
	const int second = transport->accept(f->listener, &link);

	setrlimit(RLIMIT_NOFILE, &limit);
	close(caller);
	assert_int_equal(first, RPKV_IO);
	assert_int_equal(second, RPKV_AGAIN);
	assert_ok(join(f, &f->secret, RPKV_OK));
}

/* One-sided access */

static int expose(struct fixture *f, bool writable, struct exposure **exposure)
{
	const struct region region = {
		.base = f->region, .length = REGION_BYTES, .writable = writable, .fd = -1};

	return one_sided->expose(f->listener, &region, exposure);
}

static void open_window(struct fixture *f, bool writable)
{
	struct region_key key;

	assert_ok(expose(f, writable, &f->exposure));
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	assert_ok(one_sided->attach(f->client, &key, &f->window));
	assert_int_equal(f->window->length, REGION_BYTES);
}

static int await_ticket(const struct fixture *f, uint64_t ticket)
{
	for (uint64_t completed = 0;; sleep_on(f->client, false)) {
		const int status = one_sided->completed(f->client, &completed);

		if (completed >= ticket)
			return RPKV_OK;
		if (status != RPKV_OK)
			return status;
	}
}

static void write_all(const struct fixture *f, uint64_t offset, const uint8_t *bytes, size_t length)
{
	for (size_t done = 0, taken = 0; done < length; done += taken) {
		assert_ok(one_sided->write(f->client, f->window, offset + done, bytes + done,
		                           length - done, &taken));
		if (taken == 0)
			sleep_on(f->client, true);
	}
}

static int flush(const struct fixture *f)
{
	uint64_t ticket = 0;
	int status = RPKV_OK;

	while ((status = one_sided->flush(f->client, f->window, &ticket)) == RPKV_AGAIN)
		sleep_on(f->client, true);
	return status == RPKV_OK ? await_ticket(f, ticket) : status;
}

static void read_region(struct fixture *f, uint8_t *bytes)
{
	uint64_t ticket = 0;

	for (size_t done = 0, taken = 0; done < REGION_BYTES; done += taken) {
		const int status = one_sided->read(f->client, f->window, done, bytes + done,
		                                   random_size(&f->random, REGION_BYTES - done),
		                                   &taken, &ticket);

		if (status == RPKV_AGAIN)
			sleep_on(f->client, true);
		else
			assert_ok(status);
	}
	assert_ok(await_ticket(f, ticket));
}

static void scattered_writes_land_and_read_back(void **state)
{
	static uint8_t model[REGION_BYTES];
	static uint8_t copy[REGION_BYTES];
	struct fixture *f = *state;

	open_window(f, true);
	for (size_t round = 0; round < 3; round++) {
		write_all(f, 0, pattern + round, REGION_BYTES);
		memcpy(model, pattern + round, REGION_BYTES);
		for (size_t i = 0; i < 300; i++) {
			const uint64_t offset = next_random(&f->random) % (REGION_BYTES / 8) * 8;
			const size_t length =
				align_up(random_size(&f->random, REGION_BYTES - offset), 8);

			write_all(f, offset, pattern + i, length);
			memcpy(model + offset, pattern + i, length);
		}
		write_all(f, REGION_BYTES - 8, model + REGION_BYTES - 8, 8);
		assert_ok(flush(f));
		assert_int_equal(memcmp(f->region, model, REGION_BYTES), 0);
		read_region(f, copy);
		assert_int_equal(memcmp(copy, model, REGION_BYTES), 0);
	}
}

static void send_follows_the_writes_and_flush_before_it(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	write_all(f, 0, pattern, 20000);
	send_all(f->client, pattern, 1);
	expect_bytes(f->server, pattern, 1);
	assert_memory_equal(f->region, pattern, 20000);
	assert_ok(one_sided->post(f->client, &ticket));
	assert_int_equal(ticket, 1);
	assert_ok(await_ticket(f, ticket));
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));

	write_all(f, 0, pattern + 1, 20000);
	assert_ok(one_sided->flush(f->client, f->window, &ticket));
	assert_int_equal(ticket, 3);
	send_all(f->client, pattern, 1);
	assert_ok(await_ticket(f, ticket));
	expect_bytes(f->server, pattern, 1);
	assert_memory_equal(f->region, pattern + 1, 20000);
}

static void full_queue_refuses_and_then_wakes(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;

	open_window(f, true);
	for (uint64_t i = 0; i < 1000; i++) {
		write_all(f, 8 * i, pattern + 8 * i, 8);
		while (one_sided->flush(f->client, f->window, &ticket) == RPKV_AGAIN)
			sleep_on(f->client, true);
		assert_int_equal(ticket, i + 1);
	}
	assert_ok(await_ticket(f, ticket));
	assert_memory_equal(f->region, pattern, 8000);
}

static void bad_access_is_refused_and_the_link_stays_good(void **state)
{
	static uint8_t copy[REGION_BYTES];
	struct fixture *f = *state;
	struct window *window = NULL;
	uint64_t ticket = 0;
	size_t taken = 0;

	memcpy(f->region, pattern, REGION_BYTES);
	open_window(f, false);
	assert_error(one_sided->attach(f->client, &(struct region_key){0}, &window), RPKV_INVALID,
	             "malformed");
	assert_error(one_sided->write(f->client, f->window, 0, pattern, 8, &taken), RPKV_INVALID,
	             "reading only");
	assert_error(
		one_sided->read(f->client, f->window, REGION_BYTES - 1, copy, 2, &taken, &ticket),
		RPKV_INVALID, "outside");
	read_region(f, copy);
	assert_int_equal(memcmp(copy, pattern, REGION_BYTES), 0);
}

static void detach_lets_operations_in_flight_finish(void **state)
{
	struct fixture *f = *state;
	uint8_t copy[1000];
	uint64_t ticket = 0;
	size_t taken = 0;

	open_window(f, true);
	write_all(f, 0, pattern, sizeof(copy));
	assert_ok(one_sided->read(f->client, f->window, 0, copy, sizeof(copy), &taken, &ticket));
	write_all(f, sizeof(copy), pattern + sizeof(copy), sizeof(copy));
	one_sided->detach(f->client, f->window);
	f->window = NULL;
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));
	assert_memory_equal(copy, pattern, sizeof(copy));
	assert_memory_equal(f->region, pattern, 2 * sizeof(copy));
}

static void revoked_region_takes_no_more_writes(void **state)
{
	struct fixture *f = *state;
	uint64_t completed = 0;

	open_window(f, true);
	write_all(f, 0, pattern, 64);
	assert_ok(flush(f));
	one_sided->revoke(f->exposure);
	f->exposure = NULL;
	write_all(f, 0, pattern + 1, 64);
	assert_error(flush(f), RPKV_IO, "revoked");
	assert_int_equal(one_sided->completed(f->client, &completed), RPKV_IO);
	assert_int_equal(completed, 1);
	assert_memory_equal(f->region, pattern, 64);
}

/* rdma:// */

static void request_and_reply_cost_one_send_each(void **state)
{
	struct fixture *f = *state;

	for (size_t round = 1; round <= 200; round++) {
		send_all(f->client, pattern + round, 1100);
		expect_bytes(f->server, pattern + round, 1100);
		send_all(f->server, pattern + round, SLOT_BYTES);
		expect_bytes(f->client, pattern + round, SLOT_BYTES);
		assert_int_equal(f->client->work_requests, round);
		assert_int_equal(f->server->work_requests, round);
	}
}

/* Enough rounds to wrap the staging ring several times. */
static void append_and_put_cost_two_work_requests(void **state)
{
	const size_t record = 1048;
	struct fixture *f = *state;

	open_window(f, true);
	for (size_t round = 1; round <= 200; round++) {
		for (size_t i = 0; i < 4; i++)
			write_all(f, i * record, pattern + round + i * record, record);
		if (round % 3 == 0) {
			assert_ok(flush(f));
		} else {
			send_all(f->client, pattern, 16);
			expect_bytes(f->server, pattern, 16);
			send_all(f->server, pattern, 16);
			expect_bytes(f->client, pattern, 16);
		}
		assert_memory_equal(f->region, pattern + round, 4 * record);
		assert_int_equal(f->client->work_requests, 2 * round);
	}
}

static void sending_without_credit_fails_the_link(void **state)
{
	struct fixture *f = *state;
	uint64_t ticket = 0;
	size_t count = 0;

	((struct rdma_link *)f->client)->credits++;
	for (size_t i = 0; i <= DATA_CREDITS; i++)
		send_all(f->client, pattern, 1);
	assert_ok(one_sided->post(f->client, &ticket));
	assert_ok(await_ticket(f, ticket));
	assert_error(receive_until_failure(f->server, &count), RPKV_IO, "credit rules");
	assert_int_equal(count, DATA_CREDITS);
}

static void returning_unspent_credit_fails_the_link(void **state)
{
	struct fixture *f = *state;
	size_t count = 0;

	((struct rdma_link *)f->client)->credits_owed = 1;
	send_all(f->client, pattern, 1);
	assert_error(receive_until_failure(f->server, &count), RPKV_IO, "credit rules");
	assert_int_equal(count, 0);
}

static void lack_of_locked_memory_is_busy(void **state)
{
	struct fixture *f = *state;
	struct exposure *second = NULL;
	struct region_key key;
	struct rlimit limit;

	assert_ok(expose(f, true, &f->exposure));
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	getrlimit(RLIMIT_MEMLOCK, &limit);
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){REGION_BYTES, limit.rlim_max});

	const int exposed = expose(f, true, &second);
	const int attached = one_sided->attach(f->client, &key, &f->window);

	setrlimit(RLIMIT_MEMLOCK, &limit);
	assert_error(exposed, RPKV_BUSY, "ulimit -l");
	assert_error(attached, RPKV_BUSY, "ulimit -l");
	assert_ok(one_sided->attach(f->client, &key, &f->window));
	assert_ok(flush(f));
}

static void flood_of_strangers_only_delays_a_client(void **state)
{
	struct fixture *f = *state;
	struct rdma_listener *listener = (struct rdma_listener *)f->listener;

	/* As if an hour's worth of rejections had just happened. */
	listener->rejections_paid_ns = clock_now_ns() + 3600 * NS_PER_S;
	hang_up(&f->client);
	hang_up(&f->server);
	assert_ok(transport->connect(&f->listener->address, &no_secret, 0, &f->client));
	await_caller(f);
	assert_int_equal(transport->accept(f->listener, &f->server), RPKV_DENIED);
	assert_true(listener->paused);
	assert_ok(join(f, &f->secret, RPKV_OK));
}

static void addresses_without_one_device_are_explained(void **state)
{
	struct fixture *f = *state;
	struct address address = {.scheme = SCHEME_RDMA, .host = "0.0.0.0"};
	struct listener *listener = NULL;

	assert_error(transport->listen(&address, f->gate, &listener), RPKV_INVALID, "wildcard");
	snprintf(address.host, sizeof(address.host), "127.0.0.1");
	assert_error(transport->listen(&address, f->gate, &listener), RPKV_UNSUPPORTED,
	             "no RDMA device");
	memcpy(address.host, listen_address.host, sizeof(address.host));
	assert_ok(transport->listen(&address, f->gate, &listener));
	assert_int_not_equal(listener->address.port, 0);
	transport->stop(listener);
}

#define LINKED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static int run_suites(void)
{
	const struct CMUnitTest everywhere[] = {
		cmocka_unit_test(auth_file_is_checked_and_its_line_end_ignored),
		LINKED(gate_refuses_replays_even_once_it_has_forgotten_them),
		LINKED(gate_refuses_altered_and_stale_greetings),
		LINKED(strangers_are_refused_and_the_listener_goes_on),
		LINKED(address_in_use_is_busy),
		LINKED(absent_server_is_worth_another_try),
		LINKED(streams_arrive_whole_both_ways_under_back_pressure),
		LINKED(sleeping_threads_miss_no_wake_up),
		LINKED(epoll_set_wakes_a_blocked_sender),
		LINKED(bytes_sent_before_departure_come_before_the_error),
		LINKED(connections_leave_no_descriptor_behind),
	};
	const struct CMUnitTest tcp[] = {
		LINKED(other_protocols_are_named_at_both_ends),
		LINKED(accept_without_descriptors_turns_the_caller_away),
	};
	const struct CMUnitTest access[] = {
		LINKED(scattered_writes_land_and_read_back),
		LINKED(send_follows_the_writes_and_flush_before_it),
		LINKED(full_queue_refuses_and_then_wakes),
		LINKED(bad_access_is_refused_and_the_link_stays_good),
		LINKED(detach_lets_operations_in_flight_finish),
		LINKED(revoked_region_takes_no_more_writes),
	};
	const struct CMUnitTest rdma[] = {
		LINKED(request_and_reply_cost_one_send_each),
		LINKED(append_and_put_cost_two_work_requests),
		LINKED(sending_without_credit_fails_the_link),
		LINKED(returning_unspent_credit_fails_the_link),
		LINKED(lack_of_locked_memory_is_busy),
		LINKED(flood_of_strangers_only_delays_a_client),
		LINKED(addresses_without_one_device_are_explained),
	};
	int failed = cmocka_run_group_tests(everywhere, NULL, NULL);

	if (listen_address.scheme == SCHEME_TCP)
		failed += cmocka_run_group_tests(tcp, NULL, NULL);
	if (one_sided != NULL)
		failed += cmocka_run_group_tests(access, NULL, NULL);
	if (listen_address.scheme == SCHEME_RDMA)
		failed += cmocka_run_group_tests(rdma, NULL, NULL);
	return failed;
}

/*
 * Holds the suite to Debian's default limit on locked memory, which root heeds only without this
 * capability. It comes first, as an RDMA device refuses a process whose credentials have changed.
 */
static bool limit_locked_memory(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) != 0)
		return false;
	sets[0].effective &= ~(1U << CAP_IPC_LOCK);
	return syscall(SYS_capset, &header, sets) == 0 &&
	       setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0;
}

int main(int argc, char **argv)
{
	uint64_t random = SEED;

	if (parse_address(argc > 1 ? argv[1] : "tcp://127.0.0.1:0", &listen_address) != RPKV_OK ||
	    transport_find(listen_address.scheme, &transport) != RPKV_OK) {
		print_error("%s\n", rpkv_errmsg());
		return EXIT_FAILURE;
	}
	if (listen_address.scheme == SCHEME_RDMA && !limit_locked_memory()) {
		print_error("cannot set the limit on locked memory to 8 MiB; see ulimit -l\n");
		return EXIT_FAILURE;
	}
	one_sided = transport->one_sided;
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(next_random(&random) >> 32);
	return run_suites() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
