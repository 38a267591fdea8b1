/* A listener with a client and a server link joined through it, and ways to drive them. */
#ifndef TESTS_TRANSPORT_FIXTURE_H
#define TESTS_TRANSPORT_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* kv/base/error.h has its own */

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/wait.h"
#include "transport/transport.h"

#define SEED UINT64_C(0x9e3779b97f4a7c15)
#define PATIENCE_NS (60 * NS_PER_S) /* only so that a hang ends */
#define STREAM_BYTES (6 * MIB)
#define REGION_BYTES MIB

#define assert_ok(call) expect_status(call, RPKV_OK, "", __FILE__, __LINE__)
#define assert_error(call, status, words) expect_status(call, status, words, __FILE__, __LINE__)
#define LINKED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

extern struct address listen_address;
extern const struct transport *transport;
extern const struct one_sided *one_sided;
extern const struct secret no_secret;
extern uint8_t pattern[STREAM_BYTES];

struct fixture {
	struct secret secret;
	struct gate *gate;
	struct listener *listener;
	struct link *client;
	struct link *server;
	uint8_t *region;
	int region_fd;
	struct exposure *exposure;
	struct window *window;
	uint64_t random;
};

void expect_status(int status, int expected, const char *words, const char *file, int line);
uint64_t next_random(uint64_t *state);

/* From 1 to `limit`, with small sizes as likely as large ones. */
size_t random_size(uint64_t *state, size_t limit);

int load_secret(const char *text, struct secret *secret);

/* A lost wake-up shows as a sleep that lasts until the deadline. */
void sleep_on(struct link *link, bool blocked);

/* Sleeps until either link, or the listener, has news. Each may be NULL. */
void sleep_on_both(struct link *links[2], const bool blocked[2], struct listener *listener);

/* The server serves one-sided requests as it polls, as on libfabric's tcp provider. */
bool server_must_poll(const struct fixture *f);

/* The client's sleep for one-sided requests, during which such a server polls. */
void client_sleep(const struct fixture *f, bool blocked);

void hang_up(struct link **link);

/* Connects anew. Returns the client's status, and leaves its error set. */
int join(struct fixture *f, const struct secret *secret, int expected_by_server);

/* The same, for a client that has called connect. */
int finish_joining(struct fixture *f, int expected_by_server);

int set_up(void **state);
int tear_down(void **state);
void send_all(struct link *link, const uint8_t *bytes, size_t length);
void expect_bytes(struct link *link, const uint8_t *expected, size_t length);

/* Returns the failure, and counts the bytes that came before it. */
int receive_until_failure(struct link *link, size_t *total);

int establish(struct link *link);

/* Replaces the client with one that nobody accepts, and returns how that ends. */
int connect_to(struct fixture *f, const struct address *address);

void await_caller(const struct fixture *f);
int expose(struct fixture *f, bool writable, struct exposure **exposure);
void open_window(struct fixture *f, bool writable);
int await_ticket(const struct fixture *f, uint64_t ticket);
void write_all(const struct fixture *f, uint64_t offset, const uint8_t *bytes, size_t length);
int flush(const struct fixture *f);

/* Each runs one file's cases and returns how many failed. */
int run_admission_cases(void);
int run_stream_cases(void);
int run_tcp_cases(void);
int run_shm_cases(void);
int run_one_sided_cases(void);
int run_memory_cases(void);
int run_device_cases(void);
int run_rdma_cases(void);
int run_librpma_cases(void);
int run_ofi_cases(void);

#endif
