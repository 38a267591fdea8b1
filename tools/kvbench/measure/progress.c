#include "tools/kvbench/measure/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"

void progress_add_latency(struct progress *progress, size_t group, uint64_t latency_ns)
{
	lock_acquire(&progress->lock);
	histogram_record(&progress->latencies[group], latency_ns);
	lock_release(&progress->lock);
}

void progress_add_operation(struct progress *progress)
{
	lock_acquire(&progress->lock);
	progress->operations++;
	lock_release(&progress->lock);
}

static void empty(struct progress *progress)
{
	progress->operations = 0;
	for (size_t i = 0; i < GROUP_COUNT; i++)
		if (progress->latencies[i].count > 0)
			memset(&progress->latencies[i], 0, sizeof(progress->latencies[i]));
}

void progress_collect(struct progress_printer *printer, struct progress *progress)
{
	lock_acquire(&progress->lock);
	printer->interval.operations += progress->operations;
	for (size_t i = 0; i < GROUP_COUNT; i++)
		histogram_merge(&printer->interval.latencies[i], &progress->latencies[i]);
	empty(progress);
	lock_release(&progress->lock);
}

static void print_time(void)
{
	const uint64_t now_ms = clock_wall_ms();
	const time_t seconds = (time_t)(now_ms / 1000);
	struct tm local;
	char text[32] = "";

	if (localtime_r(&seconds, &local) != NULL)
		strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S", &local);
	fprintf(stderr, "%s:%03" PRIu64, text, now_ms % 1000);
}

static void print_estimate(const struct workload *workload, uint64_t done, uint64_t elapsed_ns)
{
	const uint64_t total = workload_operations(workload);
	const double elapsed = (double)elapsed_ns / NS_PER_S;
	double left = total == 0 ? INFINITY : (double)(total - done) * elapsed / (double)done;

	if (workload->max_seconds > 0)
		left = fmin(left, (double)workload->max_seconds - elapsed);
	if (left > 0)
		fprintf(stderr, " est completion in %.0f seconds", ceil(left));
}

static void print_latencies(const char *name, const struct histogram *histogram)
{
	static const double percentiles[] = {50, 90, 99, 99.9, 99.99};

	if (histogram->count == 0)
		return;
	fprintf(stderr, " [%s: Count=%" PRIu64 ", Max=%" PRIu64 ", Min=%" PRIu64 ", Avg=%.2f", name,
	        histogram->count, histogram->max / NS_PER_US, histogram->min / NS_PER_US,
	        (double)histogram->sum / (double)histogram->count / NS_PER_US);
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		fprintf(stderr, ", %g=%" PRIu64, percentiles[i],
		        histogram_percentile(histogram, percentiles[i]) / NS_PER_US);
	fputc(']', stderr);
}

void progress_print(struct progress_printer *printer, const struct workload *workload,
                    uint64_t elapsed_ns)
{
	const uint64_t interval_ns = max_u64(elapsed_ns - printer->elapsed_ns, 1);

	printer->operations += printer->interval.operations;
	printer->elapsed_ns = elapsed_ns;
	fputs(workload->label, stderr);
	print_time();
	fprintf(stderr, " %" PRIu64 " sec: %" PRIu64 " operations;", elapsed_ns / NS_PER_S,
	        printer->operations);
	if (printer->operations > 0) {
		fprintf(stderr, " %.2f current ops/sec;",
		        (double)printer->interval.operations * NS_PER_S / (double)interval_ns);
		print_estimate(workload, printer->operations, elapsed_ns);
	}
	for (size_t i = 0; i < GROUP_COUNT; i++)
		print_latencies(group_name(i), &printer->interval.latencies[i]);
	fputc('\n', stderr);
	empty(&printer->interval);
}
