/*
 * The client of the crash tests. A writer's name fixes an endless series of writes, each with a
 * value of its own. `put` and `append` make the first COUNT and print a line for each that is
 * acknowledged. `verify` checks a store against COUNT such lines.
 */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/parse.h"
#include "rpkv.h"
#include "tests/support/seeded.h"

enum {
	REWRITE_PERIOD = 32,
	LONG_VALUE = 9000,
	MAX_STOPS = 4,
	EXIT_USAGE = 2,
};

struct ledger {
	rpkv *db;
	const char *writer;
	uint64_t count;
	uint64_t stops[MAX_STOPS];
	size_t stop_count;
	unsigned pause_us;
	bool deletes; /* every eighth write deletes an earlier one's key */
	bool syncs;   /* before it verifies */
	bool retries; /* a write whose outcome is unknown, or that a group lacks the copies for */
};

struct entry {
	char key[64];
	size_t key_len;
	uint64_t seed;
	size_t value_len;
	bool deletion;
};

/* Write 8n + 7 deletes write 4n + 1, which is ever older, and so in a segment that is cleaned. */
static bool is_deletion(const struct ledger *ledger, uint64_t number)
{
	return ledger->deletes && number % 8 == 7;
}

/* Odd writes have a key each, so any loss shows. Even ones share a few, so a wrong order does. */
static uint64_t key_number(const struct ledger *ledger, uint64_t number)
{
	if (is_deletion(ledger, number))
		return (number - 5) / 2;
	return number % 2 ? number : number % REWRITE_PERIOD;
}

/* Whether a write below `end` replaces or deletes this one's value. */
static bool is_superseded(const struct ledger *ledger, uint64_t number, uint64_t end)
{
	const uint64_t later = number % 2 ? 2 * number + 5 : number + REWRITE_PERIOD;
	return later < end && key_number(ledger, later) == key_number(ledger, number);
}

static struct entry entry_at(const struct ledger *ledger, uint64_t number)
{
	struct entry entry = {.seed = number, .deletion = is_deletion(ledger, number)};
	entry.key_len = (size_t)snprintf(entry.key, sizeof(entry.key), "%.32s/%" PRIu64,
	                                 ledger->writer, key_number(ledger, number));
	for (const char *letter = ledger->writer; *letter; letter++)
		entry.seed = seeded_next(&entry.seed) + (unsigned char)*letter;
	entry.value_len = number % 100 == 99 ? LONG_VALUE : 16 + entry.seed % 400;
	return entry;
}

static int write_entry(const struct ledger *ledger, bool append, const struct entry *entry,
                       const char *value)
{
	if (entry->deletion)
		return rpkv_delete(ledger->db, entry->key, entry->key_len);
	for (;;) {
		const int status = (append ? rpkv_append : rpkv_put)(
			ledger->db, entry->key, entry->key_len, value, entry->value_len);

		if (ledger->pause_us != 0)
			usleep(ledger->pause_us);
		if (!ledger->retries || (status != RPKV_UNKNOWN && status != RPKV_READ_ONLY))
			return status;
		rpkv_sync(ledger->db);
	}
}

static int write_entries(const struct ledger *ledger, bool append)
{
	char value[LONG_VALUE];
	for (uint64_t number = 0; number < ledger->count; number++) {
		struct entry entry = entry_at(ledger, number);
		seeded_fill(value, entry.value_len, entry.seed);
		if (write_entry(ledger, append, &entry, value) != RPKV_OK) {
			fprintf(stderr, "ledger: write %" PRIu64 ": %s\n", number, rpkv_errmsg());
			return EXIT_FAILURE;
		}
		if (printf("%" PRIu64 "\n", number) < 0 || fflush(stdout) != 0)
			return EXIT_FAILURE;
		for (size_t i = 0; i < ledger->stop_count; i++)
			if (ledger->stops[i] == number + 1)
				raise(SIGSTOP);
	}
	return EXIT_SUCCESS;
}

/* RPKV_CONFLICT if the key has another value than this write's. */
static int find_entry(const struct ledger *ledger, uint64_t number)
{
	struct entry entry = entry_at(ledger, number);
	const void *value;
	size_t length;
	int status = rpkv_get(ledger->db, entry.key, entry.key_len, &value, &length);
	if (status == RPKV_NOT_FOUND && entry.deletion)
		return RPKV_OK;
	if (status != RPKV_OK)
		return status;
	bool same = !entry.deletion && length == entry.value_len &&
	            seeded_matches(value, length, entry.seed);
	return same ? RPKV_OK : RPKV_CONFLICT;
}

static int verify_entries(const struct ledger *ledger)
{
	if (ledger->syncs && rpkv_sync(ledger->db) != RPKV_OK) {
		fprintf(stderr, "ledger: %s\n", rpkv_errmsg());
		return EXIT_FAILURE;
	}

	/* The write that the crash interrupted may be there, but only whole. */
	int interrupted = find_entry(ledger, ledger->count);
	bool had_older_value = key_number(ledger, ledger->count) != ledger->count;
	if (interrupted != RPKV_OK && interrupted != RPKV_NOT_FOUND && !had_older_value) {
		fprintf(stderr, "ledger: the interrupted write is torn\n");
		return EXIT_FAILURE;
	}
	uint64_t applied = ledger->count + (interrupted == RPKV_OK);

	for (uint64_t number = 0; number < applied; number++) {
		if (is_superseded(ledger, number, applied))
			continue;
		int status = find_entry(ledger, number);
		if (status != RPKV_OK) {
			fprintf(stderr, "ledger: %s's write %" PRIu64 " is lost: %s\n",
			        ledger->writer, number,
			        status == RPKV_CONFLICT ? "another value" : rpkv_errmsg());
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}

static bool parse_options(int argc, char **argv, rpkv_options *options, struct ledger *ledger)
{
	static const struct option known[] = {
		{"method", required_argument, NULL, 'm'},
		{"auth-file", required_argument, NULL, 'a'},
		{"stop-after", required_argument, NULL, 's'},
		{"pause-us", required_argument, NULL, 'p'},
		{"sync", no_argument, NULL, 'y'},
		{"deletes", no_argument, NULL, 'd'},
		{"retry", no_argument, NULL, 'r'},
		{0},
	};
	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (option == 'a')
			options->auth_file = optarg;
		else if (option == 'd')
			ledger->deletes = true;
		else if (option == 'r')
			ledger->retries = true;
		else if (option == 'y')
			ledger->syncs = true;
		else if (option == 'p')
			ledger->pause_us = (unsigned)strtoul(optarg, NULL, 10);
		else if (option == 's' && ledger->stop_count < MAX_STOPS)
			ledger->stops[ledger->stop_count++] = strtoull(optarg, NULL, 10);
		else if (option != 'm' || parse_method(optarg, &options->method) != RPKV_OK)
			return false;
	}
	return argc - optind == 4 && !(ledger->retries && ledger->deletes);
}

static int usage(void)
{
	fprintf(stderr, "usage: ledger put|append|verify ADDRESS WRITER COUNT [--method METHOD]\n"
	                "              [--auth-file FILE] [--stop-after COUNT]...\n"
	                "              [--pause-us TIME] [--retry | --deletes] [--sync]\n");
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	options.timeout_ms = 30000;
	struct ledger ledger = {0};
	if (!parse_options(argc, argv, &options, &ledger))
		return usage();
	bool verify = strcmp(argv[optind], "verify") == 0;
	bool append = strcmp(argv[optind], "append") == 0;
	if (!verify && !append && strcmp(argv[optind], "put") != 0)
		return usage();
	ledger.writer = argv[optind + 2];
	ledger.count = strtoull(argv[optind + 3], NULL, 10);

	if (rpkv_open(argv[optind + 1], &options, &ledger.db) != RPKV_OK) {
		fprintf(stderr, "ledger: %s\n", rpkv_errmsg());
		return EXIT_FAILURE;
	}
	int status = verify ? verify_entries(&ledger) : write_entries(&ledger, append);
	rpkv_close(ledger.db);
	return status;
}
