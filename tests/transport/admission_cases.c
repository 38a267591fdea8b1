/* Secrets, greetings, and who gets a link. */
#include "tests/transport/fixture.h"

#include <sodium.h>

#include "transport/auth/verdict.h"

static int judge_greeting(struct gate *gate, const uint8_t greeting[GREETING_BYTES])
{
	struct verdict verdict;

	return gate_judge(gate, greeting, &verdict);
}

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
	assert_error(secret_load("/nonexistent/auth", &other), RPKV_IO,
	             "/nonexistent/auth: No such file or directory; check its path");
	assert_false(other.present);
}

static void gate_refuses_replays_even_once_it_has_forgotten_them(void **state)
{
	struct fixture *f = *state;
	uint8_t first[GREETING_BYTES];
	uint8_t later[GREETING_BYTES];

	greeting_make(&f->secret, first);
	assert_ok(judge_greeting(f->gate, first));
	assert_error(judge_greeting(f->gate, first), RPKV_DENIED, "replay");
	for (int i = 0; i < 50000; i++) {
		greeting_make(&f->secret, later);
		judge_greeting(f->gate, later);
	}
	assert_int_equal(judge_greeting(f->gate, first), RPKV_DENIED);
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
		assert_int_equal(judge_greeting(f->gate, greeting),
		                 i == VERSION_AT || i == VERSION_AT + 1 ? RPKV_UNSUPPORTED
		                                                        : RPKV_DENIED);
	}
	greeting_make(&f->secret, greeting);
	memcpy(greeting + TIME_AT, &an_hour_ago, sizeof(an_hour_ago));
	crypto_generichash(greeting + MAC_AT, GREETING_BYTES - MAC_AT, greeting, MAC_AT,
	                   f->secret.key, sizeof(f->secret.key));
	assert_error(judge_greeting(f->gate, greeting), RPKV_DENIED, "skew");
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

static void absent_server_is_worth_another_try(void **state)
{
	struct fixture *f = *state;
	const struct address address = f->listener->address;

	hang_up(&f->client);
	hang_up(&f->server);
	transport->stop(f->listener);
	f->listener = NULL;
	assert_error(connect_to(f, &address), RPKV_IO, "server listens");
}

int run_admission_cases(void)
{
	const struct CMUnitTest admission_cases[] = {
		cmocka_unit_test(auth_file_is_checked_and_its_line_end_ignored),
		LINKED(gate_refuses_replays_even_once_it_has_forgotten_them),
		LINKED(gate_refuses_altered_and_stale_greetings),
		LINKED(strangers_are_refused_and_the_listener_goes_on),
		LINKED(address_in_use_is_busy),
		LINKED(absent_server_is_worth_another_try),
	};

	return cmocka_run_group_tests(admission_cases, NULL, NULL);
}
