#include "tools/kvbench/measure/report.h"

#include <inttypes.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/parse.h"

static void print_count(FILE *out, const char *group, const char *name, uint64_t count)
{
	fprintf(out, "[%s], %s, %" PRIu64 "\n", group, name, count);
}

static void print_text(FILE *out, const char *group, const char *name, const char *text)
{
	fprintf(out, "[%s], %s, %s\n", group, name, text);
}

/* YCSB writes 1st and 50th, but 99.9 bare. */
static const char *ordinal_suffix(double percentile)
{
	static const char *const suffixes[] = {"th", "st", "nd", "rd"};
	const unsigned whole = (unsigned)percentile;

	if (percentile > whole)
		return "";
	return whole / 10 == 1 || whole % 10 >= COUNT_OF(suffixes) ? "th" : suffixes[whole % 10];
}

static void print_spread(FILE *out, const char *group, const struct histogram *histogram,
                         const struct percentiles *percentiles, const char *unit, uint64_t unit_ns)
{
	fprintf(out, "[%s], MinLatency(%s), %" PRIu64 "\n", group, unit, histogram->min / unit_ns);
	fprintf(out, "[%s], MaxLatency(%s), %" PRIu64 "\n", group, unit, histogram->max / unit_ns);
	for (size_t i = 0; i < percentiles->count; i++) {
		const double percentile = percentiles->values[i];

		fprintf(out, "[%s], %.10g%sPercentileLatency(%s), %" PRIu64 "\n", group, percentile,
		        ordinal_suffix(percentile), unit,
		        histogram_percentile(histogram, percentile) / unit_ns);
	}
}

/* YCSB's whole microseconds suit its parsers, but are too coarse here, so nanoseconds follow. */
static void print_latencies(FILE *out, const char *group, uint64_t count,
                            const struct histogram *histogram,
                            const struct percentiles *percentiles)
{
	print_count(out, group, "Operations", count);
	if (histogram->count == 0)
		return;
	fprintf(out, "[%s], AverageLatency(us), %.3f\n", group,
	        (double)histogram->sum / (double)histogram->count / NS_PER_US);
	print_spread(out, group, histogram, percentiles, "us", NS_PER_US);
	print_spread(out, group, histogram, percentiles, "ns", 1);
}

static void print_group(FILE *out, size_t index, const struct group *group,
                        const struct percentiles *percentiles)
{
	const char *name = group_name(index);
	char other_name[32];

	if (group->outcomes[OUTCOME_OK] + group_failures(group) == 0)
		return;
	print_latencies(out, name, group->outcomes[OUTCOME_OK], &group->succeeded, percentiles);
	/* A read-modify-write's outcomes are under READ and UPDATE. */
	for (enum outcome i = 0; i < OUTCOME_KINDS && index != OPERATION_READ_MODIFY_WRITE; i++)
		if (group->outcomes[i] > 0)
			fprintf(out, "[%s], Return=%s, %" PRIu64 "\n", name, outcome_name(i),
			        group->outcomes[i]);
	snprintf(other_name, sizeof(other_name), "%s-FAILED", name);
	if (group_failures(group) > 0)
		print_latencies(out, other_name, group_failures(group), &group->failed,
		                percentiles);
	snprintf(other_name, sizeof(other_name), "Intended-%s", name);
	if (group->intended.count > 0)
		print_latencies(out, other_name, group->outcomes[OUTCOME_OK], &group->intended,
		                percentiles);
}

static void print_conditions(FILE *out, const struct store_settings *settings,
                             const struct workload *workload, const struct store_description *store)
{
	print_text(out, "STORE", "Medium", store->medium);
	print_text(out, "STORE", "Survives", store->survives);
	print_text(out, "CLIENT", "Method", method_name(settings->options.method));
	print_text(out, "CLIENT", "Wait", wait_name(settings->options.wait));
	print_text(out, "CLIENT", "Writes", settings->append ? "append" : "put");
	print_text(out, "CLIENT", "Updates", "whole-record");
	print_count(out, "CLIENT", "Threads", workload->thread_count);
	print_count(out, "CLIENT", "Depth", settings->depth);
	if (workload->sample > 1)
		print_count(out, "CLIENT", "Sample", workload->sample);
}

static void print_paths(FILE *out, const rpkv_handle_counters *paths)
{
	for (size_t i = 0; i < PATH_KINDS; i++)
		print_count(out, "PATHS", path_name(i), path_count(paths, i));
}

void report_print(FILE *out, const struct store_settings *settings, const struct workload *workload,
                  const struct run_result *result)
{
	const struct measurements *measured = &result->measured;
	const double seconds = (double)max_u64(result->elapsed_ns, 1) / NS_PER_S;

	print_count(out, "OVERALL", "RunTime(ms)", result->elapsed_ns / NS_PER_MS);
	fprintf(out, "[OVERALL], Throughput(ops/sec), %.1f\n",
	        (double)measured->operations / seconds);
	for (size_t i = 0; i < GROUP_COUNT; i++)
		print_group(out, i, &measured->groups[i], &workload->percentiles);
	if (workload->verify) {
		print_count(out, "VERIFY", "Stale", measured->faults[FAULT_STALE]);
		print_count(out, "VERIFY", "Lost", measured->faults[FAULT_LOST]);
		print_count(out, "VERIFY", "Torn", measured->faults[FAULT_TORN]);
		print_count(out, "VERIFY", "Swept", measured->swept);
	}
	print_conditions(out, settings, workload, &result->store);
	print_paths(out, &measured->paths);
}
