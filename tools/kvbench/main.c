/* kvbench: from the command line to a workload, and from its result to an exit status. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "tools/common/options.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvbench/measure/report.h"
#include "tools/kvbench/wire/wire.h"

#define MAX_DEPTH 65536

struct settings {
	struct store_settings store;
	const char *preset;
	struct text_list files;
	struct properties overrides; /* they beat every file, wherever they stand */
	bool no_auth; /* only so that a script can give every mode the same options */
	bool json;
	bool help;
	bool version;
};

static int read_override(const char *text, void *field)
{
	return properties_assign(field, text);
}

static int read_threads(const char *text, void *field)
{
	return properties_set(field, "threadcount", text);
}

static int read_target(const char *text, void *field)
{
	return properties_set(field, "target", text);
}

static int read_label(const char *text, void *field)
{
	return properties_set(field, "label", text);
}

static int read_sample(const char *text, void *field)
{
	return properties_set(field, "kvbench.sample", text);
}

static int read_seed(const char *text, void *field)
{
	return properties_set(field, "kvbench.seed", text);
}

static int read_ordered(const char *text, void *field)
{
	(void)text;
	return properties_set(field, "kvbench.ordered", "true");
}

static int read_status(const char *text, void *field)
{
	(void)text;
	return properties_set(field, "status", "true");
}

static int read_verify(const char *text, void *field)
{
	(void)text;
	return properties_set(field, "kvbench.verify", "true");
}

#define FIELD(name) offsetof(struct settings, name)

static const struct option_spec options[] = {
	{"--store", NULL, "ADDRESS", option_text, FIELD(store.address),
         "the store ($RPKV_STORE, else rpkv.pool)"},
	{"--workload", NULL, "LETTER", option_text, FIELD(preset),
         "YCSB's standard workload a, b, c, d, e or f"},
	{"-P", NULL, "FILE", option_list, FIELD(files), "a YCSB workload file; later ones win"},
	{"-p", NULL, "NAME=VALUE", read_override, FIELD(overrides),
         "a property; it beats every file"},
	{"--threads", "-threads", "N", read_threads, FIELD(overrides),
         "client threads, each with its own handle (1)"},
	{"--target", "-target", "N", read_target, FIELD(overrides),
         "operations a second, of all threads (no limit)"},
	{"--status", "-s", NULL, read_status, FIELD(overrides), "print progress on standard error"},
	{"--label", "-l", "TEXT", read_label, FIELD(overrides), "begins each line of progress"},
	{"--warm", NULL, NULL, option_flag, FIELD(store.warm),
         "each thread first reads every record, untimed"},
	{"--warmup", NULL, "TIME", option_timeout, FIELD(store.warmup_ms),
         "a run first operates this long, uncounted (none)"},
	{"--verify", NULL, NULL, read_verify, FIELD(overrides),
         "find stale, lost and torn data; the load needs it too"},
	{"--seed", NULL, "N", read_seed, FIELD(overrides),
         "repeat each thread's operations and values (random)"},
	{"--ordered", NULL, NULL, read_ordered, FIELD(overrides),
         "keep the keys in order, even without scans"},
	{"--sample", NULL, "N", read_sample, FIELD(overrides), "time only one operation in N (1)"},
	{"--depth", NULL, "N", option_count, FIELD(store.depth),
         "operations in flight on each connection (1)"},
	{"--connections", NULL, "N", option_count, FIELD(store.connections), "for each thread (1)"},
	{"--method", NULL, "METHOD", option_method, FIELD(store.options.method),
         "auto, apm or gpspm (auto)"},
	{"--reads", NULL, "KIND", option_reads, FIELD(store.options.reads),
         "auto, one-sided or served (auto)"},
	{"--append", NULL, NULL, option_flag, FIELD(store.append),
         "write by rpkv_append, and sync at the end"},
	{"--own-buffers", NULL, NULL, option_flag, FIELD(store.own_buffers),
         "put from, and get into, registered buffers"},
	{"--background-thread", NULL, NULL, option_flag, FIELD(store.options.background_thread),
         "give an embedded store a thread for its steps"},
	{"--wait", NULL, "WAY", option_wait, FIELD(store.options.wait),
         "busy, sleep or adaptive (adaptive)"},
	{"--size", NULL, "SIZE", option_size, FIELD(store.options.pool_size),
         "of the pool, if load creates one (256M)"},
	{"--timeout", NULL, "TIME", option_timeout, FIELD(store.options.timeout_ms),
         "for each operation (10s)"},
	{"--auth-file", NULL, "FILE", option_text, FIELD(store.options.auth_file),
         "holds the server's secret"},
	{"--tls-ca", NULL, "FILE", option_text, FIELD(store.options.tls_ca_file),
         "for tls://, trust this authority (the system's)"},
	{"--tls-cert", NULL, "FILE", option_text, FIELD(store.options.tls_cert_file),
         "show the server this certificate"},
	{"--tls-key", NULL, "FILE", option_text, FIELD(store.options.tls_key_file),
         "with this key"},
	{"--no-auth", NULL, NULL, option_flag, FIELD(no_auth),
         "the server has no secret (the default)"},
	{"--json", NULL, NULL, option_flag, FIELD(json), "report as one JSON object"},
	{"--help", "-h", NULL, option_flag, FIELD(help), "print this help"},
	{"--version", NULL, NULL, option_flag, FIELD(version), "print the version"},
};

static void print_help(void)
{
	puts("Usage: kvbench load|run --store ADDRESS [OPTIONS]\n"
	     "       kvbench wire ...   measures a transport; see kvbench wire --help\n\n"
	     "YCSB's core workload: load inserts the records, and run operates on them.\n"
	     "  kvbench load --store bench.pool --workload a -p recordcount=10000\n"
	     "  kvbench run --store bench.pool --workload a -p recordcount=10000 -threads 2\n");
	options_print_help(options, COUNT_OF(options));
	puts("\nAn address is a pool's path, shm://PATH, or HOST[:PORT] after tcp://, tls://,\n"
	     "rdma:// or ofi://. A group's are joined by commas.\n\n"
	     "Exit status: 0 every operation succeeded; 2 wrong usage; 3 any other failure.");
}

static int read_phase(const struct command_line *line, enum phase *phase)
{
	if (line->word_count == 0)
		return fail(RPKV_INVALID,
		            "no command was given; choose load, run or wire, or see --help");
	if (strcmp(line->words[0], "wire") == 0)
		return fail(RPKV_INVALID, "wire goes before its options; see kvbench wire --help");
	if (strcmp(line->words[0], "load") != 0 && strcmp(line->words[0], "run") != 0)
		return fail(RPKV_INVALID, "unknown command '%s'; choose load, run or wire",
		            shown(line->words[0]));
	if (line->word_count > 1)
		return fail(RPKV_INVALID,
		            "unexpected argument '%s'; name the store with --store ADDRESS",
		            shown(line->words[1]));
	*phase = strcmp(line->words[0], "load") == 0 ? PHASE_LOAD : PHASE_RUN;
	return RPKV_OK;
}

static int gather_workload(const struct settings *settings, enum phase phase,
                           struct workload *workload)
{
	struct properties properties = {0};
	int status = RPKV_OK;

	if (settings->preset != NULL)
		status = workload_preset(&properties, settings->preset);
	for (size_t i = 0; i < settings->files.count && status == RPKV_OK; i++)
		status = properties_load(&properties, settings->files.items[i]);
	if (status == RPKV_OK)
		status = properties_merge(&properties, &settings->overrides);
	for (size_t i = 0; i < properties.count && status == RPKV_OK; i++)
		if (!workload_knows_property(properties.items[i].name))
			program_say("warning: ignoring the unknown property '%s'",
			            shown(properties.items[i].name));
	if (status == RPKV_OK)
		status = workload_read(workload, &properties, phase);
	if (status == RPKV_OK)
		status = workload_load_lengths(workload);
	properties_free(&properties);
	return status;
}

static int judge(const struct measurements *measured)
{
	if (measured->failed_operations > 0)
		return fail(RPKV_IO, "%" PRIu64 " of %" PRIu64 " operations failed, first in %s",
		            measured->failed_operations, measured->operations,
		            measured->first_failure);
	if (measured->first_failure[0] != '\0')
		return fail(RPKV_IO, "failed in %s", measured->first_failure);
	return RPKV_OK;
}

static int benchmark(struct store_settings *store, const struct workload *workload, bool json,
                     FILE *out)
{
	struct run_result *result = calloc(1, sizeof(*result));

	if (result == NULL)
		return fail_memory();
	store->address = store_address(store->address);
	store->record_bytes = workload_record_bytes(workload);
	/* A pool that the load creates must take its records. */
	if (workload_record_bytes(workload) > RPKV_DEFAULT_MAX_VALUE)
		store->options.max_value = workload_record_bytes(workload);

	int status = runner_run(store->connections > 1 ? &driver_fan : driver_for(store->address),
	                        store, workload, result);

	if (status == RPKV_OK && out != stdout && ftruncate(fileno(out), 0) != 0 && errno != EINVAL)
		status = fail_errno("cannot empty the exportfile");
	if (status == RPKV_OK) {
		(json ? report_print_json : report_print)(out, store, workload, result);
		status = judge(&result->measured);
	}
	free(result);
	return status;
}

static int benchmark_and_export(struct settings *settings, const struct workload *workload)
{
	const char *path = workload->export_path;

	if (workload->verify && settings->store.append && workload->phase == PHASE_RUN &&
	    workload->thread_count * settings->store.connections > 1)
		return fail(RPKV_INVALID,
		            "--verify cannot judge the appends of several handles, which may lag; "
		            "drop --append, or use one thread and one connection");
	if (*path == '\0')
		return benchmark(&settings->store, workload, settings->json, stdout);

	/* Emptied only once there is a report: a run that cannot start keeps the last one. */
	FILE *out = fopen(path, "ae");

	if (out == NULL)
		return fail_errno("cannot create exportfile '%s'", shown(path));

	const int status = benchmark(&settings->store, workload, settings->json, out);
	const bool written = ferror(out) == 0;

	if ((fclose(out) != 0 || !written) && status == RPKV_OK)
		return fail_errno("cannot write exportfile '%s'", shown(path));
	return status;
}

static int run(struct settings *settings, const struct command_line *line)
{
	struct workload workload;
	enum phase phase;

	if (settings->help) {
		print_help();
		return RPKV_OK;
	}
	if (settings->version) {
		program_print_version();
		return RPKV_OK;
	}
	if (settings->no_auth && settings->store.options.auth_file != NULL)
		return fail(RPKV_INVALID,
		            "--auth-file and --no-auth contradict each other; give one");
	if ((uint64_t)settings->store.depth * settings->store.connections > MAX_DEPTH)
		return fail(RPKV_INVALID, "--depth times --connections may be at most %d",
		            MAX_DEPTH);
	settings->store.depth *= settings->store.connections;

	int status = read_phase(line, &phase);

	if (status == RPKV_OK)
		status = gather_workload(settings, phase, &workload);
	return status == RPKV_OK ? benchmark_and_export(settings, &workload) : status;
}

int main(int argc, char **argv)
{
	struct settings settings = {
		.store = {.options = RPKV_OPTIONS_INIT, .depth = 1, .connections = 1}};
	struct command_line line;

	program_start("kvbench");
	if (argc > 1 && strcmp(argv[1], "wire") == 0)
		return program_finish(wire_main(argc - 1, argv + 1));

	int status = options_parse(options, COUNT_OF(options), argc, argv, &settings, &line);

	if (status == RPKV_OK)
		status = run(&settings, &line);
	free(settings.files.items);
	properties_free(&settings.overrides);
	return program_finish(status);
}
