/* Addresses, sizes, times and names as users type them. What is accepted survives a round trip. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/parse.h"
#include "tests/fuzz/fuzz.h"

const unsigned fuzz_usual_runs = 20000;

static bool accepted(int status)
{
	require(status == RPKV_OK || status == RPKV_INVALID);
	require(status == RPKV_OK || strchr(rpkv_errmsg(), '\n') == NULL);
	return status == RPKV_OK;
}

static void try_address(const char *text)
{
	struct address address;
	struct address again;
	char formatted[ADDRESS_TEXT_BYTES];

	if (!accepted(parse_address(text, &address)) || address.scheme == SCHEME_PATH)
		return;
	format_address(&address, formatted);
	require(parse_address(formatted, &again) == RPKV_OK);
	require(again.scheme == address.scheme && again.port == address.port &&
	        strcmp(again.host, address.host) == 0);
}

static void try_number(int (*parse)(const char *, uint64_t *), const char *text, const char *unit)
{
	uint64_t number;
	uint64_t again;
	char formatted[32];

	if (!accepted(parse(text, &number)))
		return;
	snprintf(formatted, sizeof(formatted), "%" PRIu64 "%s", number, unit);
	require(parse(formatted, &again) == RPKV_OK && again == number);
}

void fuzz_one(struct input input)
{
	char *text = input_text(input);
	enum rpkv_method method;
	enum rpkv_wait wait;
	enum rpkv_reads reads;

	try_address(text);
	try_number(parse_count, text, "");
	try_number(parse_size, text, "");
	try_number(parse_time, text, "ms");
	accepted(parse_method(text, &method));
	accepted(parse_wait(text, &wait));
	accepted(parse_reads(text, &reads));
	free(text);
}

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"tcp://localhost:7300",
		"rdma://[::1]:65535",
		"ofi://192.0.2.1:1",
		"shm://a/socket",
		"a/pool",
		"18446744073709551615",
		"1.5GiB",
		"500ms",
		"7d",
		"gpspm",
		"one-sided",
	};

	for (size_t i = 0; i < COUNT_OF(seeds); i++)
		seed_text(seeds[i]);
}
