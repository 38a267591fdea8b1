/* The report as one JSON object. Its strings are all the program's own, and need no escapes. */
#include <inttypes.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/parse.h"
#include "tools/kvbench/measure/report.h"

static void print_count(FILE *out, const char *name, uint64_t count)
{
	fprintf(out, "\"%s\": %" PRIu64 ", ", name, count);
}

static void print_text(FILE *out, const char *name, const char *text)
{
	fprintf(out, "\"%s\": \"%s\", ", name, text);
}

static void print_ratio(FILE *out, const char *name, uint64_t total, uint64_t count, bool known)
{
	if (known && count > 0)
		fprintf(out, "\"%s\": %.1f, ", name, (double)total / (double)count);
	else
		fprintf(out, "\"%s\": null, ", name);
}

static void print_latencies(FILE *out, const struct histogram *histogram)
{
	static const double percentiles[] = {50, 90, 99, 99.9, 99.99, 99.999};
	const char *comma = "";

	print_ratio(out, "mean_ns", histogram->sum, histogram->count, true);
	print_count(out, "min_ns", histogram->min);
	print_count(out, "max_ns", histogram->max);
	fputs("\"percentiles_ns\": {", out);
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		fprintf(out, "%s\"%g\": %" PRIu64, i > 0 ? ", " : "", percentiles[i],
		        histogram_percentile(histogram, percentiles[i]));
	fputs("}, \"histogram\": [", out);
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (histogram->buckets[i] == 0)
			continue;
		fprintf(out, "%s[%" PRIu64 ", %" PRIu64 "]", comma, histogram_bucket_top(i),
		        histogram->buckets[i]);
		comma = ", ";
	}
	fputs("]", out);
}

static void print_groups(FILE *out, const struct measurements *measured)
{
	const char *comma = "";

	fputs("\"groups\": {", out);
	for (size_t i = 0; i < GROUP_COUNT; i++) {
		const struct group *group = &measured->groups[i];

		if (group->outcomes[OUTCOME_OK] + group_failures(group) == 0)
			continue;
		fprintf(out, "%s\n  \"%s\": {", comma, group_name(i));
		print_count(out, "count", group->outcomes[OUTCOME_OK]);
		print_count(out, "failed", group_failures(group));
		fputs("\"returns\": {", out);
		for (enum outcome outcome = 0; outcome < OUTCOME_KINDS; outcome++)
			fprintf(out, "%s\"%s\": %" PRIu64, outcome > 0 ? ", " : "",
			        outcome_name(outcome), group->outcomes[outcome]);
		fputs("}, ", out);
		print_latencies(out, &group->succeeded);
		if (group->intended.count > 0) {
			fputs(", \"intended\": {", out);
			print_latencies(out, &group->intended);
			fputs("}", out);
		}
		fputs("}", out);
		comma = ",";
	}
	fputs("}", out);
}

static void print_paths(FILE *out, const rpkv_handle_counters *paths)
{
	fputs("\"paths\": {", out);
	for (size_t i = 0; i < PATH_KINDS; i++)
		fprintf(out, "%s\"%s\": %" PRIu64, i > 0 ? ", " : "", path_name(i),
		        path_count(paths, i));
	fputs("},\n ", out);
}

void report_print_json(FILE *out, const struct store_settings *settings,
                       const struct workload *workload, const struct run_result *result)
{
	const struct measurements *measured = &result->measured;
	const double seconds = (double)max_u64(result->elapsed_ns, 1) / NS_PER_S;

	fputs("{", out);
	print_count(out, "operations", measured->operations);
	print_count(out, "failed", measured->failed_operations);
	fprintf(out, "\"seconds\": %.9f, \"ops_per_second\": %.1f,\n ", seconds,
	        (double)measured->operations / seconds);
	print_ratio(out, "client_cpu_ns_per_op", result->client_cpu_ns, measured->operations, true);
	print_ratio(out, "server_cpu_ns_per_op", result->server_cpu_ns, measured->operations,
	            result->knows_server_cpu);
	print_text(out, "medium", result->store.medium);
	print_text(out, "survives", result->store.survives);
	print_text(out, "method", method_name(settings->options.method));
	print_text(out, "wait", wait_name(settings->options.wait));
	print_text(out, "writes", settings->append ? "append" : "put");
	print_count(out, "threads", workload->thread_count);
	print_count(out, "depth", settings->depth);
	print_count(out, "sample", workload->sample);
	print_count(out, "target", workload->target);
	if (workload->verify)
		fprintf(out,
		        "\"verify\": {\"stale\": %" PRIu64 ", \"lost\": %" PRIu64
		        ", \"torn\": %" PRIu64 ", \"swept\": %" PRIu64 "}, ",
		        measured->faults[FAULT_STALE], measured->faults[FAULT_LOST],
		        measured->faults[FAULT_TORN], measured->swept);
	print_paths(out, &measured->paths);
	print_groups(out, measured);
	fputs("}\n", out);
}
