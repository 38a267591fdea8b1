/* From the command line to a listener, or to a sweep of measured points. */
#include "tools/kvbench/wire/wire.h"

#include <stdio.h>
#include <stdlib.h>

#include "tools/common/options.h"
#include "tools/common/program.h"
#include "tools/kvbench/wire/report.h"
#include "tools/kvbench/wire/server.h"

#define MAX_THREADS 1024
#define DEFAULT_SPAN MIB

struct number_list {
	uint64_t items[64];
	size_t count;
};

struct settings {
	struct wire_server_options server; /* also holds what both sides take */
	struct wire_point point;           /* what all points share */
	struct number_list ops;
	struct number_list sizes;
	struct number_list depths;
	struct number_list threads;
	bool json;
	bool csv;
	bool help;
	bool version;
};

typedef int number_parser(const char *text, uint64_t *number);

static int read_list(const char *text, number_parser *parse, struct number_list *list)
{
	char *copy = strdup(text);
	char *rest = copy;
	int status = copy != NULL ? RPKV_OK : fail_memory();

	list->count = 0;
	while (status == RPKV_OK && rest != NULL) {
		if (list->count == COUNT_OF(list->items))
			status = fail(RPKV_INVALID, "give at most %zu values", list->count);
		else
			status = parse(strsep(&rest, ","), &list->items[list->count++]);
	}
	free(copy);
	return status;
}

static int parse_op(const char *text, uint64_t *op)
{
	for (*op = 0; *op < WIRE_OPS; ++*op)
		if (strcmp(text, wire_op_name((enum wire_op)(*op))) == 0)
			return RPKV_OK;
	return fail(RPKV_INVALID, "unknown operation '%s'; choose write, read, send, apm or gpspm",
	            shown(text));
}

static int read_ops(const char *text, void *field)
{
	return read_list(text, parse_op, field);
}

static int read_sizes(const char *text, void *field)
{
	return read_list(text, parse_size, field);
}

static int read_counts(const char *text, void *field)
{
	return read_list(text, parse_count, field);
}

static int read_pattern(const char *text, void *field)
{
	if (strcmp(text, "seq") != 0 && strcmp(text, "rand") != 0)
		return fail(RPKV_INVALID, "unknown pattern '%s'; choose seq or rand", shown(text));
	*(bool *)field = strcmp(text, "rand") == 0;
	return RPKV_OK;
}

static int read_percent(const char *text, void *field)
{
	uint64_t percent;

	if (parse_count(text, &percent) != RPKV_OK || percent > 100)
		return fail(RPKV_INVALID, "'%s' is not a whole number from 0 to 100", shown(text));
	*(uint32_t *)field = (uint32_t)percent;
	return RPKV_OK;
}

static int read_warmup(const char *text, void *field)
{
	uint64_t milliseconds;

	if (parse_time(text, &milliseconds) != RPKV_OK || milliseconds > 0)
		return option_timeout(text, field);
	*(uint32_t *)field = 0;
	return RPKV_OK;
}

#define FIELD(name) offsetof(struct settings, name)

/* The listener's options come first, then the client's, then those of both. */
#define FIRST_CLIENT_OPTION 4
#define FIRST_SHARED_OPTION 18

static const struct option_spec options[] = {
	{"--listen", NULL, "ADDRESS", option_text, FIELD(server.address), "serve scratch memory"},
	{"--scratch", NULL, "TARGET", option_text, FIELD(server.scratch),
         "dram, huge, a free DAX device or a new path (dram)"},
	{"--size", NULL, "SIZE", option_size, FIELD(server.scratch_bytes),
         "of the scratch memory (256M; 64M of huge pages)"},
	{"--direct-write-to-pmem", NULL, NULL, option_flag, FIELD(server.direct_write_to_pmem),
         "a NIC's writes bypass this machine's caches"},

	{"--connect", NULL, "ADDRESS", option_text, FIELD(point.address), "measure that listener"},
	{"--op", NULL, "LIST", read_ops, FIELD(ops), "write, read, send, apm or gpspm"},
	{"--sizes", NULL, "LIST", read_sizes, FIELD(sizes), "bytes in an operation (256,4K,64K)"},
	{"--depth", NULL, "LIST", read_counts, FIELD(depths),
         "in flight on a connection, to 512 (1)"},
	{"--threads", "-threads", "LIST", read_counts, FIELD(threads),
         "each with a connection (1)"},
	{"--pattern", NULL, "ORDER", read_pattern, FIELD(point.random), "seq or rand (seq)"},
	{"--read-percent", NULL, "N", read_percent, FIELD(point.read_percent),
         "one-sided reads among the writes (0)"},
	{"--flush-every", NULL, "N", option_count, FIELD(point.flush_every),
         "sequential writes that share one flush (1)"},
	{"--span", NULL, "SIZE", option_size, FIELD(point.span), "that a connection covers (1M)"},
	{"--time", NULL, "TIME", option_timeout, FIELD(point.time_ms), "for each row (1s)"},
	{"--warmup", NULL, "TIME", read_warmup, FIELD(point.warmup_ms), "before each row (200ms)"},
	{"--timeout", NULL, "TIME", option_timeout, FIELD(point.timeout_ms),
         "for the listener's answers (10s)"},
	{"--json", NULL, NULL, option_flag, FIELD(json), "print an array of objects"},
	{"--csv", NULL, NULL, option_flag, FIELD(csv), "print CSV with a header"},

	{"--wait", NULL, "WAY", option_wait, FIELD(server.wait),
         "busy, sleep or adaptive (adaptive)"},
	{"--auth-file", NULL, "FILE", option_text, FIELD(server.auth_file),
         "holds the shared secret"},
	{"--no-auth", NULL, NULL, option_flag, FIELD(server.no_auth),
         "admit everyone, also beyond loopback"},
	{"--help", "-h", NULL, option_flag, FIELD(help), "print this help"},
	{"--version", NULL, NULL, option_flag, FIELD(version), "print the version"},
};

static void print_help(void)
{
	puts("Usage: kvbench wire --listen ADDRESS [--scratch dram|huge|PATH] [OPTIONS]\n"
	     "       kvbench wire --connect ADDRESS --op write|read|send|apm|gpspm [OPTIONS]\n\n"
	     "Measures a transport and its flushes on scratch memory. A LIST has commas, and\n"
	     "each combination is a row. Latency is the whole round trip.\n"
	     "  kvbench wire --listen shm://wire.sock &\n"
	     "  kvbench wire --connect shm://wire.sock --op apm,gpspm --depth 1,16\n");
	options_print_help(options, COUNT_OF(options));
	puts("\nAn address is shm://PATH, or HOST[:PORT] after tcp://, rdma:// or ofi://.\n\n"
	     "Exit status: 0 measured, or stopped cleanly; 2 wrong usage; 3 any other failure.");
}

static int check_point(const struct wire_point *point)
{
	const bool writes = point->op != WIRE_READ && point->op != WIRE_SEND;

	if (point->size == 0 || point->size > WIRE_MAX_SIZE / point->flush_every)
		return fail(RPKV_INVALID, "a size, times --flush-every, is from 1 byte to 64M");
	if (writes && point->size % WIRE_WORD != 0)
		return fail(RPKV_INVALID,
		            "writes go in whole words; give --sizes that are multiples of 8");
	if (!writes && (point->read_percent > 0 || point->flush_every > 1))
		return fail(RPKV_INVALID,
		            "--read-percent and --flush-every go with --op write, apm or gpspm");
	if (point->depth == 0 || point->depth > WIRE_MAX_DEPTH)
		return fail(RPKV_INVALID, "give a --depth from 1 to %d", WIRE_MAX_DEPTH);
	if (point->threads == 0 || point->threads > MAX_THREADS)
		return fail(RPKV_INVALID, "give --threads from 1 to %d", MAX_THREADS);
	return RPKV_OK;
}

/* Takes one digit off `index`, which counts through the combinations of all lists. */
static uint64_t pick(const struct number_list *list, size_t *index)
{
	const uint64_t item = list->items[*index % list->count];

	*index /= list->count;
	return item;
}

static struct wire_point point_at(const struct settings *settings, size_t index)
{
	struct wire_point point = settings->point;

	point.threads = (uint32_t)min_u64(pick(&settings->threads, &index), UINT32_MAX);
	point.depth = (uint32_t)min_u64(pick(&settings->depths, &index), UINT32_MAX);
	point.size = pick(&settings->sizes, &index);
	point.op = (enum wire_op)pick(&settings->ops, &index);
	point.span = align_up(max_u64(point.span, point.size * point.flush_every), WIRE_WORD);
	point.wait = settings->server.wait;
	return point;
}

static int report_point(const struct wire_point *point, struct wire_report *report)
{
	struct wire_tally *tally = calloc(1, sizeof(*tally));
	struct wire_offer offer;

	if (tally == NULL)
		return fail_memory();

	const int status = wire_measure(point, &offer, tally);

	if (status == RPKV_OK)
		wire_report_row(report, point, &offer, tally);
	free(tally);
	return status == RPKV_OK ? program_flush_output() : status;
}

static int sweep(const struct settings *settings)
{
	const size_t count = settings->ops.count * settings->sizes.count * settings->depths.count *
	                     settings->threads.count;
	struct wire_report report = {.format = settings->csv ? WIRE_CSV : WIRE_TABLE};
	struct secret secret;
	int status = RPKV_OK;

	if (count == 0)
		return fail(RPKV_INVALID, "choose an --op: write, read, send, apm or gpspm");
	if (settings->json && settings->csv)
		return fail(RPKV_INVALID, "--json and --csv contradict each other; give one");
	if (settings->json)
		report.format = WIRE_JSON;
	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		const struct wire_point point = point_at(settings, i);

		status = check_point(&point);
	}
	if (status == RPKV_OK)
		status = secret_load(settings->server.auth_file, &secret);
	for (size_t i = 0; i < count && status == RPKV_OK; i++) {
		struct wire_point point = point_at(settings, i);

		point.secret = &secret;
		status = report_point(&point, &report);
	}
	wire_report_end(&report);
	secret_wipe(&secret);
	return status;
}

static int check_usage(const struct settings *settings, const struct command_line *line)
{
	const bool listens = settings->server.address != NULL;

	if (line->word_count > 0)
		return fail(RPKV_INVALID, "unexpected argument '%s'; see kvbench wire --help",
		            shown(line->words[0]));
	if (listens == (settings->point.address != NULL))
		return fail(RPKV_INVALID, "give either --listen ADDRESS or --connect ADDRESS");
	for (size_t i = 0; i < FIRST_SHARED_OPTION; i++)
		if ((line->given & OPTION_BIT(i)) != 0 && listens != (i < FIRST_CLIENT_OPTION))
			return fail(RPKV_INVALID, "%s goes with %s; see kvbench wire --help",
			            options[i].name, listens ? "--connect" : "--listen");
	if (settings->server.auth_file != NULL && settings->server.no_auth)
		return fail(RPKV_INVALID,
		            "--auth-file and --no-auth contradict each other; give one");
	return RPKV_OK;
}

int wire_main(int argc, char **argv)
{
	struct settings settings = {
		.server.scratch = "dram",
		.point = {.flush_every = 1,
	                  .span = DEFAULT_SPAN,
	                  .time_ms = 1000,
	                  .warmup_ms = 200,
	                  .timeout_ms = 10000},
		.sizes = {{256, 4 * KIB, 64 * KIB}, 3},
		.depths = {{1}, 1},
		.threads = {{1}, 1},
	};
	struct command_line line;
	int status = options_parse(options, COUNT_OF(options), argc, argv, &settings, &line);

	if (status != RPKV_OK)
		return status;
	if (settings.help) {
		print_help();
		return RPKV_OK;
	}
	if (settings.version) {
		program_print_version();
		return RPKV_OK;
	}
	status = check_usage(&settings, &line);
	if (status != RPKV_OK)
		return status;
	program_raise_descriptor_limit();
	return settings.server.address != NULL ? wire_serve(&settings.server) : sweep(&settings);
}
