/* Greetings into a server's gate, and the same bytes as verdicts into a client. */
#include <sodium.h>

#include "tests/fuzz/fuzz.h"
#include "transport/auth/verdict.h"

#define MAC_BYTES 24
#define SIGNED_BYTES (GREETING_BYTES - MAC_BYTES)

static const struct secret secret = {.present = true, .key = "the server's key"};
/* A stranger's greetings are under this one. */
static const struct secret other_secret = {.present = true, .key = "another key"};

const unsigned fuzz_usual_runs = 10000;

static int judge(struct gate *gate, const uint8_t greeting[GREETING_BYTES])
{
	struct verdict verdict;
	const int status = gate_judge(gate, greeting, &verdict);

	require(verdict_check(&verdict) == status);
	return status;
}

void fuzz_one(struct input input)
{
	struct gate *gate;
	struct gate *open_gate;
	struct verdict verdict;
	uint8_t greeting[GREETING_BYTES];

	greeting_may_begin(input.bytes, input.length);
	verdict_may_begin(input.bytes, input.length);
	require(gate_open(&secret, &gate) == RPKV_OK);
	require(gate_open(&(struct secret){0}, &open_gate) == RPKV_OK);
	while (input_take(&input, greeting, sizeof(greeting)) > 0) {
		memcpy(&verdict, greeting, sizeof(verdict));
		require(verdict_check(&verdict) != RPKV_OK || verdict.reason == VERDICT_ADMITTED);
		judge(open_gate, greeting);
		require(judge(gate, greeting) != RPKV_OK);

		/* With the right MAC, which the input never learns, it gets in only once. */
		crypto_generichash(greeting + SIGNED_BYTES, MAC_BYTES, greeting, SIGNED_BYTES,
		                   secret.key, sizeof(secret.key));
		judge(gate, greeting);
		require(judge(gate, greeting) != RPKV_OK);
	}
	gate_close(gate);
	gate_close(open_gate);
}

void fuzz_make_seeds(void)
{
	uint8_t greetings[2][GREETING_BYTES];

	greeting_make(&other_secret, greetings[0]);
	greeting_make(&(struct secret){0}, greetings[1]);
	seed_bytes(greetings, sizeof(greetings));
	seed_bytes(&(struct verdict){"RPKV", 1, VERDICT_SKEW, -1000}, sizeof(struct verdict));
}
