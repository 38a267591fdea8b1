#include "tests/transport/fixture.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/failure.h"

struct address listen_address;
const struct transport *transport;
const struct one_sided *one_sided;
const struct secret no_secret;
uint8_t pattern[STREAM_BYTES];

void expect_status(int status, int expected, const char *words, const char *file, int line)
{
	if (status == expected && strstr(rpkv_errmsg(), words) != NULL)
		return;
	print_error("status %d, expected %d \"%s\": %s\n", status, expected, words, rpkv_errmsg());
	_fail(file, line);
}

uint64_t next_random(uint64_t *state)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	*state ^= *state << 17;
	return *state;
}

size_t random_size(uint64_t *state, size_t limit)
{
	const uint64_t scale = (uint64_t)2 << next_random(state) % 18;

	return 1 + next_random(state) % min_u64(scale, limit);
}

int load_secret(const char *text, struct secret *secret)
{
	char path[] = "/tmp/rpkv-auth-XXXXXX";
	const int fd = mkstemp(path);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	close(fd);

	const int status = secret_load(path, secret);

	unlink(path);
	return status;
}

void sleep_on(struct link *link, bool blocked)
{
	const uint64_t deadline = clock_now_ns() + PATIENCE_NS;

	link_sleep(link, blocked, deadline);
	assert_true(clock_now_ns() < deadline);
}

void sleep_on_both(struct link *links[2], const bool blocked[2], struct listener *listener)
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

bool server_must_poll(const struct fixture *f)
{
	return f->listener != NULL && f->listener->flush_refusal != NULL;
}

void client_sleep(const struct fixture *f, bool blocked)
{
	if (!server_must_poll(f) || f->server == NULL) {
		sleep_on(f->client, blocked);
		return;
	}
	/* The server goes first, so that it has its turn even when the client has news. */
	sleep_on_both((struct link *[2]){f->server, f->client}, (bool[2]){false, blocked}, NULL);
}

void hang_up(struct link **link)
{
	link_close(*link);
	*link = NULL;
}

static int serve_handshake(struct fixture *f)
{
	const int status = f->server == NULL ? transport->accept(f->listener, &f->server) : RPKV_OK;

	return status == RPKV_OK ? transport->establish(f->server) : status;
}

int join(struct fixture *f, const struct secret *secret, int expected_by_server)
{
	hang_up(&f->client);
	hang_up(&f->server);
	assert_ok(transport->connect(&f->listener->address, secret, 0, &f->client));
	return finish_joining(f, expected_by_server);
}

int finish_joining(struct fixture *f, int expected_by_server)
{
	struct failure client_failure = {0};
	int client = RPKV_AGAIN;
	int server = RPKV_AGAIN;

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

int set_up(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	*state = f;
	if (f == NULL)
		return -1;
	f->random = SEED;
	f->region_fd = memfd_create("region", MFD_CLOEXEC);
	assert_int_equal(ftruncate(f->region_fd, REGION_BYTES), 0);
	f->region = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, f->region_fd, 0);
	assert_ptr_not_equal(f->region, MAP_FAILED);
	assert_ok(load_secret("open sesame\n", &f->secret));
	assert_ok(gate_open(&f->secret, &f->gate));
	assert_ok(transport->listen(&listen_address, f->gate, &f->listener));
	assert_ok(join(f, &f->secret, RPKV_OK));
	return 0;
}

int tear_down(void **state)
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
	close(f->region_fd);
	free(f);
	return 0;
}

void send_all(struct link *link, const uint8_t *bytes, size_t length)
{
	for (size_t done = 0, sent = 0; done < length; done += sent) {
		assert_ok(transport->send(link, bytes + done, length - done, &sent));
		if (sent == 0)
			sleep_on(link, true);
	}
}

void expect_bytes(struct link *link, const uint8_t *expected, size_t length)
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

int receive_until_failure(struct link *link, size_t *total)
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

int establish(struct link *link)
{
	int status = RPKV_OK;

	while ((status = transport->establish(link)) == RPKV_AGAIN)
		sleep_on(link, false);
	return status;
}

int connect_to(struct fixture *f, const struct address *address)
{
	hang_up(&f->client);

	const int status = transport->connect(address, &f->secret, 0, &f->client);

	return status == RPKV_OK ? establish(f->client) : status;
}

void await_caller(const struct fixture *f)
{
	struct pollfd listening = {.fd = f->listener->fd, .events = POLLIN};

	assert_true(wait_for_descriptors(&listening, 1, clock_now_ns() + PATIENCE_NS));
}

int expose(struct fixture *f, bool writable, struct exposure **exposure)
{
	const struct region region = {.base = f->region,
	                              .length = REGION_BYTES,
	                              .writable = writable,
	                              .fd = f->region_fd,
	                              .file_bytes = REGION_BYTES};

	return one_sided->expose(f->listener, &region, exposure);
}

void open_window(struct fixture *f, bool writable)
{
	struct region_key key;

	assert_ok(expose(f, writable, &f->exposure));
	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	assert_ok(one_sided->attach(f->client, &key, &f->window));
	assert_int_equal(f->window->length, REGION_BYTES);
}

int await_ticket(const struct fixture *f, uint64_t ticket)
{
	for (uint64_t completed = 0;; client_sleep(f, false)) {
		const int status = one_sided->completed(f->client, &completed);

		if (completed >= ticket)
			return RPKV_OK;
		if (status != RPKV_OK)
			return status;
	}
}

void write_all(const struct fixture *f, uint64_t offset, const uint8_t *bytes, size_t length)
{
	for (size_t done = 0, taken = 0; done < length; done += taken) {
		assert_ok(one_sided->write(f->client, f->window, offset + done, bytes + done,
		                           length - done, &taken));
		if (taken == 0)
			client_sleep(f, true);
	}
}

int flush(const struct fixture *f)
{
	uint64_t ticket = 0;
	int status = RPKV_OK;

	while ((status = one_sided->flush(f->client, f->window, &ticket)) == RPKV_AGAIN)
		client_sleep(f, true);
	return status == RPKV_OK ? await_ticket(f, ticket) : status;
}
