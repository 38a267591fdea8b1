/*
 * The bytes that release 1.0 sends beneath its frames: greetings, verdicts, keys and credits.
 * Every expected offset and number is written out here, so that no header can move it.
 *
 *   test_framing [LISTEN_ADDRESS]
 *
 * Without an address it runs over shm://, and over ofi:// on libfabric's tcp provider.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* kv/base/error.h has its own */

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "transport/auth/verdict.h"
#include "transport/rdma/link.h"
#if __has_include(<rdma/fabric.h>)
#include "transport/ofi/link.h"
#define HAS_LIBFABRIC
#endif

#define assert_ok(call) assert_int_equal(call, RPKV_OK)
#define FILE_BYTES 65536
#define REGION_OFFSET 8192
#define REGION_BYTES 16384

static struct secret secret;
static struct gate *gate;
static const char *listen_address;
static const struct transport *transport;
static struct listener *listener;
static struct link *client, *server;
static uint64_t deadline_ns;

static uint64_t number_at(const void *bytes, size_t offset, size_t length)
{
	uint64_t number = 0;
	memcpy(&number, (const uint8_t *)bytes + offset, length);
	return number;
}

static void from_hex(const char *hex, uint8_t *bytes, size_t length)
{
	assert_int_equal(strlen(hex), 2 * length);
	assert_int_equal(sodium_hex2bin(bytes, length, hex, 2 * length, NULL, NULL, NULL), 0);
}

static int open_gate(void **state)
{
	char path[32];
	const int fd = memfd_create("secret", MFD_CLOEXEC);
	(void)state;
	assert_int_equal(write(fd, "open sesame\n", 12), 12);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	assert_ok(secret_load(path, &secret));
	close(fd);
	return gate_open(&secret, &gate);
}

static void assert_is_greeting(const uint8_t *greeting)
{
	uint8_t key[32], mac[24];
	/* BLAKE2b of "open sesame", keyed with "rpkv admission key". */
	from_hex("c13d18d8ff06b7daddd59abbce490c816f170ef4fc8aad1cfeefebf48f240a67", key,
	         sizeof(key));
	crypto_generichash(mac, sizeof(mac), greeting, 32, key, sizeof(key));
	assert_memory_equal(greeting, "rpkv\1\0\1\0", 8);
	assert_in_range(number_at(greeting, 8, 8), clock_wall_ms() - 120000,
	                clock_wall_ms() + 120000);
	assert_memory_equal(greeting + 32, mac, sizeof(mac));
}

static void greeting_is_made_as_released(void **state)
{
	uint8_t greeting[56];
	(void)state;
	greeting_make(&secret, greeting);
	assert_is_greeting(greeting);
	greeting_make(&(struct secret){0}, greeting);
	assert_memory_equal(greeting, "rpkv\1\0\0\0", 8);
}

/* Only a greeting whose MAC is right gets as far as being refused for its time, which is 2023. */
static void released_greeting_is_understood(void **state)
{
	uint8_t greeting[56];
	struct verdict verdict;
	(void)state;
	from_hex("72706b76010001000068e5cf8b0100000102030405060708090a0b0c0d0e0f10"
	         "2c25a08638ec6901e4557ddd402660d83f9942f043a41234",
	         greeting, sizeof(greeting));
	assert_int_equal(gate_judge(gate, greeting, &verdict), RPKV_DENIED);
	assert_memory_equal(&verdict, "RPKV\1\0\5\0", 8);
	assert_true((int64_t)number_at(&verdict, 8, 8) < 0);
	greeting[31] ^= 1;
	assert_int_equal(gate_judge(gate, greeting, &verdict), RPKV_DENIED);
	assert_memory_equal(&verdict, "RPKV\1\0\4\0\0\0\0\0\0\0\0\0", 16);
}

static void pass_time(void)
{
	assert_true(clock_now_ns() < deadline_ns);
	usleep(1000);
}

static int join(void **state)
{
	struct address address;
	int client_status = RPKV_AGAIN, server_status = RPKV_AGAIN;
	(void)state;
	deadline_ns = clock_now_ns() + 60 * NS_PER_S;
	client = server = NULL;
	assert_ok(parse_address(listen_address, &address));
	assert_ok(transport_find(address.scheme, &transport));
	assert_ok(transport->listen(&address, gate, &listener));
	assert_ok(transport->connect(&listener->address, &secret, 0, &client));
	for (; client_status == RPKV_AGAIN || server_status == RPKV_AGAIN; pass_time()) {
		if (client_status == RPKV_AGAIN)
			client_status = transport->establish(client);
		if (server == NULL)
			server_status = transport->accept(listener, &server);
		if (server != NULL)
			server_status = transport->establish(server);
	}
	assert_ok(client_status);
	assert_ok(server_status);
	return 0;
}

static int part(void **state)
{
	(void)state;
	link_close(client);
	link_close(server);
	transport->stop(listener);
	return 0;
}

static void assert_is_shm_key(const uint8_t *key, const struct region *region)
{
	/* Descriptors are numbered as they are handed over: the rings, then these two. */
	assert_int_equal(number_at(key, 0, 4), region->writable ? 1 : 2);
	assert_int_equal(number_at(key, 4, 4), region->writable);
	assert_int_equal(number_at(key, 8, 8), FILE_BYTES);
	assert_int_equal(number_at(key, 16, 8), REGION_OFFSET);
	assert_int_equal(number_at(key, 24, 8), REGION_BYTES);
	assert_int_equal(number_at(key, 32, 8), region->guard_offset);
	assert_int_equal(number_at(key, 40, 8), region->guard_value);
}

/*
 * A released client writes only where librpma's descriptor allows a persistent flush. Any other
 * writable key has the top bit of its first byte set, so that such a client rejects it.
 */
static void assert_is_rdma_key(const uint8_t *key, const struct region *region)
{
	struct rpma_mr_remote *remote = NULL;
	size_t length = 0;
	int flush_types = 0;
	const bool rejected = key[0] == (0x80 | 21) && region->writable;
	assert_true(key[0] == 21 || rejected);
	assert_int_equal(rpma_mr_remote_from_descriptor(key + 1, 21, &remote), 0);
	rpma_mr_remote_get_size(remote, &length);
	rpma_mr_remote_get_flush_type(remote, &flush_types);
	rpma_mr_remote_delete(&remote);
	assert_int_equal(number_at(key, 1, 8), (uintptr_t)region->base);
	assert_int_equal(length, REGION_BYTES);
	assert_int_equal((flush_types & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT) != 0,
	                 region->writable && !rejected);
}

/* The tcp provider counts from the region's start, and verbs takes addresses. */
static void assert_is_ofi_key(const uint8_t *key, const struct region *region)
{
	assert_int_equal(number_at(key, 0, 8), listener->loopback ? 0 : (uintptr_t)region->base);
	assert_int_equal(number_at(key, 8, 8), REGION_BYTES);
	assert_int_not_equal(number_at(key, 16, 8), 0);
	assert_int_equal(number_at(key, 24, 8), region->writable);
}

static void check_key(const struct region *region)
{
	struct exposure *exposure = NULL;
	struct region_key key;
	assert_ok(transport->one_sided->expose(listener, region, &exposure));
	assert_ok(transport->one_sided->grant(server, exposure, &key));
	if (listener->address.scheme == SCHEME_SHM)
		assert_is_shm_key(key.bytes, region);
	else if (listener->address.scheme == SCHEME_RDMA)
		assert_is_rdma_key(key.bytes, region);
	else
		assert_is_ofi_key(key.bytes, region);
	transport->one_sided->revoke(exposure);
}

static void keys_are_laid_out_as_released(void **state)
{
	const int fd = memfd_create("region", MFD_CLOEXEC);
	(void)state;
	assert_int_equal(ftruncate(fd, FILE_BYTES), 0);
	uint8_t *file = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_ptr_not_equal(file, MAP_FAILED);
	struct region region = {.base = file + REGION_OFFSET,
	                        .length = REGION_BYTES,
	                        .writable = true,
	                        .fd = fd,
	                        .file_bytes = FILE_BYTES,
	                        .file_offset = REGION_OFFSET,
	                        .guard_offset = 72,
	                        .guard_value = 0x1122334455667788};
	check_key(&region);
	region.writable = false;
	check_key(&region);
	munmap(file, FILE_BYTES);
	close(fd);
}

/* A SEND as the client's library reports it, before the transport has seen it. */
struct send {
	size_t length;
	uint32_t credits;
};

static bool take_rdma_send(struct send *send)
{
	struct ibv_wc completion;
	if (rpma_cq_get_wc(((struct rdma_link *)client)->completions, 1, &completion, NULL) != 0)
		return false;
	assert_int_equal(completion.status, IBV_WC_SUCCESS);
	if (completion.opcode != IBV_WC_RECV)
		return false;
	assert_true(completion.wc_flags & IBV_WC_WITH_IMM);
	*send = (struct send){completion.byte_len, ntohl(completion.imm_data)};
	return true;
}

static bool take_ofi_send(struct send *send)
{
#ifdef HAS_LIBFABRIC
	_Static_assert(GREETING_OMITTED == 1, "the greeting travels without its first byte");
	struct fi_cq_data_entry completion;
	if (fi_cq_read(((struct ofi_link *)client)->completions, &completion, 1) != 1 ||
	    !(completion.flags & FI_RECV))
		return false;
	assert_true(completion.flags & FI_REMOTE_CQ_DATA);
	*send = (struct send){completion.len, (uint32_t)completion.data};
	return true;
#else
	(void)send;
	return false;
#endif
}

static void expect_send(size_t length, uint32_t credits)
{
	struct send send = {0};
	while (!(listener->address.scheme == SCHEME_RDMA ? take_rdma_send : take_ofi_send)(&send))
		pass_time();
	assert_int_equal(send.length, length);
	assert_int_equal(send.credits, credits);
}

static void send_bytes(struct link *link, size_t length)
{
	static const uint8_t bytes[8192];
	size_t sent = 0;
	assert_ok(transport->send(link, bytes, length, &sent));
	assert_int_equal(sent, length);
}

static void deliver_to_server(size_t messages)
{
	for (size_t i = 0; i < messages; i++) {
		uint8_t byte;
		size_t received = 0;
		send_bytes(client, 1);
		for (; received == 0; pass_time())
			assert_ok(transport->receive(server, &byte, 1, &received));
	}
}

/* They return in the immediate data of the next SEND, or of an empty one once five are owed. */
static void credits_travel_as_released(void **state)
{
	(void)state;
	deliver_to_server(2);
	send_bytes(server, 4096 + 7);
	expect_send(4096, 2);
	expect_send(7, 0);
	deliver_to_server(5);
	expect_send(0, 5);
}

static void connect_data_are_the_greeting_and_the_verdict(void **state)
{
	struct rpma_conn_private_data data = {0};
	(void)state;
	rpma_conn_get_private_data(((struct rdma_link *)server)->connection, &data);
	assert_true(data.len >= 56);
	assert_is_greeting(data.ptr);
	rpma_conn_get_private_data(((struct rdma_link *)client)->connection, &data);
	assert_true(data.len >= 16);
	assert_memory_equal(data.ptr, "RPKV\1\0\0\0", 8);
}

static int run_over(const char *address)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(keys_are_laid_out_as_released, join, part),
		cmocka_unit_test_setup_teardown(credits_travel_as_released, join, part),
		cmocka_unit_test_setup_teardown(connect_data_are_the_greeting_and_the_verdict, join,
	                                        part),
	};
	/* shm:// has only the first, and libfabric does not keep the connect data. */
	const size_t count = address[0] == 's' ? 1 : address[0] == 'o' ? 2 : 3;
	listen_address = address;
	return _cmocka_run_group_tests(address, tests, count, NULL, NULL);
}

static int run_without_a_device(void)
{
	char folder[] = "/tmp/rpkv-framing.XXXXXX", address[64];
	if (mkdtemp(folder) == NULL) {
		perror(folder);
		return 1;
	}
	snprintf(address, sizeof(address), "shm://%s/socket", folder);
	const int failures = run_over(address);
	rmdir(folder);
	if (transport_find(SCHEME_OFI, &transport) == RPKV_OK)
		return failures + run_over("ofi://127.0.0.1:0");
	printf("ok - framing of ofi:// # SKIP %s\n", rpkv_errmsg());
	return failures;
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest admission[] = {
		cmocka_unit_test(greeting_is_made_as_released),
		cmocka_unit_test(released_greeting_is_understood),
	};
	int failures = cmocka_run_group_tests(admission, open_gate, NULL);
	if (gate != NULL)
		failures += argc > 1 ? run_over(argv[1]) : run_without_a_device();
	gate_close(gate);
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
