/* The addresses that kvbench wire refuses, and how it shows bytes that are not its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* The library has a macro of the same name as this one of cmocka. */
#undef fail

#include "tools/kvbench/wire/stream.h"
#include "tools/kvbench/wire/wire.h"

#define HANG_SECONDS 60

/* `arguments` are parted by single blanks. */
static void assert_refused(const char *arguments, int status, const char *reason)
{
	char text[ADDRESS_TEXT_BYTES + 64];
	char *argv[8];
	int argc = 0;

	snprintf(text, sizeof(text), "wire %s", arguments);
	for (char *rest = text; rest != NULL;)
		argv[argc++] = strsep(&rest, " ");
	assert_int_equal(wire_main(argc, argv), status);
	assert_non_null(strstr(rpkv_errmsg(), reason));
	assert_null(strchr(rpkv_errmsg(), '\x1b'));
}

/* Such a listener would ask nobody for its secret. */
static void redis_and_paths_are_no_addresses(void **state)
{
	(void)state;
	assert_refused("--listen redis://127.0.0.1:0", RPKV_INVALID, "shm://");
	assert_refused("--listen some.pool", RPKV_INVALID, "shm://");
}

static void arguments_are_escaped(void **state)
{
	(void)state;
	assert_refused("--connect \x1b --op send", RPKV_INVALID, "\\x1b");
	assert_refused("--listen tcp://127.0.0.1:0 --scratch /dev/dax\x1b", RPKV_IO, "dax\\x1b");
}

static void *refuse_one_client(void *argument)
{
	static const struct wire_offer offer = {
		.magic = WIRE_MAGIC, .status = RPKV_FULL, .refusal = "no\x1b[2J"};
	struct listener *listener = argument;
	struct wire_stream stream = {0};
	int status;

	wait_for_descriptors(&(struct pollfd){listener->fd, POLLIN, 0}, 1, NEVER);
	if (listener->transport->accept(listener, &stream.link) != RPKV_OK)
		return NULL;
	while ((status = listener->transport->establish(stream.link)) == RPKV_AGAIN)
		link_sleep(stream.link, false, NEVER);
	if (status == RPKV_OK && buffer_append(&stream.out, &offer, sizeof(offer)) == RPKV_OK)
		while (wire_stream_send(&stream) == RPKV_OK &&
		       wire_stream_receive(&stream) == RPKV_OK)
			wire_stream_wait(&stream, false, clock_now_ns());
	wire_stream_close(&stream);
	return NULL;
}

static void a_listeners_reason_is_escaped(void **state)
{
	const struct transport *transport = NULL;
	struct listener *listener = NULL;
	struct gate *gate = NULL;
	struct address address;
	char arguments[64];
	pthread_t thread;

	(void)state;
	assert_int_equal(wire_find_transport("tcp://127.0.0.1:0", &address, &transport), RPKV_OK);
	assert_int_equal(gate_open(&(struct secret){0}, &gate), RPKV_OK);
	assert_int_equal(transport->listen(&address, gate, &listener), RPKV_OK);
	assert_int_equal(pthread_create(&thread, NULL, refuse_one_client, listener), 0);
	snprintf(arguments, sizeof(arguments), "--connect tcp://127.0.0.1:%u --op send",
	         listener->address.port);
	assert_refused(arguments, RPKV_UNSUPPORTED, "refuses: no\\x1b[2J");
	pthread_join(thread, NULL);
	transport->stop(listener);
	gate_close(gate);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(redis_and_paths_are_no_addresses),
		cmocka_unit_test(arguments_are_escaped),
		cmocka_unit_test(a_listeners_reason_is_escaped),
	};

	/* A listener that is not refused serves for ever. */
	alarm(HANG_SECONDS);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
