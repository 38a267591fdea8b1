#include "tools/kvbench/wire/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/common/program.h"

static const double percentiles[] = {50, 99, 99.9, 99.99, 99.999};

struct row {
	const struct wire_point *point;
	const struct histogram *latency;
	char medium[sizeof(((struct wire_offer *)NULL)->medium)];
	const char *path;
	const char *flush;
	const char *pattern;
	const char *server_wait;
	uint64_t operations;
	uint64_t reads;
	double seconds;
	double ops_per_second;
	double mib_per_second;
	double mean_ns;
	double client_cpu_ns;
	double server_cpu_ns;
};

const char *wire_op_name(enum wire_op op)
{
	static const char *const names[WIRE_OPS] = {"write", "read", "send", "apm", "gpspm"};

	return names[op];
}

static struct row make_row(const struct wire_point *point, const struct wire_offer *offer,
                           const struct wire_tally *tally)
{
	const double operations = (double)(tally->reads + tally->writes);
	const double seconds = (double)(tally->ended_ns - tally->began_ns) / (double)NS_PER_S;
	struct row row = {
		.point = point,
		.latency = &tally->latency,
		.path = offer->one_sided ? "one-sided" : "messages",
		.flush = "none",
		.pattern = point->random ? "rand" : "seq",
		.server_wait = wait_name((enum rpkv_wait)offer->wait),
		.operations = tally->reads + tally->writes,
		.reads = tally->reads,
		.seconds = seconds,
		.ops_per_second = operations / seconds,
		.mib_per_second = operations / seconds * (double)point->size / (double)MIB,
		.mean_ns = (double)tally->latency.sum / (double)tally->latency.count,
		.client_cpu_ns = (double)tally->client_cpu_ns / operations,
		.server_cpu_ns = (double)tally->server_cpu_ns / operations,
	};

	if (point->op == WIRE_APM || point->op == WIRE_GPSPM)
		row.flush = offer->durable ? "persistent" : "visibility";
	/* The name is the peer's, and is printed without escapes. */
	memcpy(row.medium, offer->medium, strspn(offer->medium, "abcdefghijklmnopqrstuvwxyz-"));
	return row;
}

static void print_table_head(const struct row *row)
{
	const struct wire_point *point = row->point;

	printf("# %s to %s on %s: %s, %s", wire_op_name(point->op), shown(point->address),
	       row->medium, row->path, row->pattern);
	if (point->read_percent > 0)
		printf(", %u%% reads", point->read_percent);
	if (point->flush_every > 1)
		printf(", runs of %u writes", point->flush_every);
	if (strcmp(row->flush, "none") != 0)
		printf(", %s flush", row->flush);
	if (strcmp(row->flush, "visibility") == 0)
		printf(" (nothing here survives loss of power)");
	printf("\n# waits: client %s, server %s; latency is the whole round trip\n",
	       wait_name(point->wait), row->server_wait);
	puts("  #bytes depth threads #iterations t_min[usec] t_max[usec] t_typical[usec] "
	     "t_avg[usec] 99%[usec] 99.9%[usec] 99.99%[usec] 99.999%[usec] BW[MiB/sec] "
	     "MsgRate[Mpps] client_cpu[usec] server_cpu[usec]");
}

static double microseconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)NS_PER_US;
}

static void print_table_row(const struct row *row)
{
	const struct histogram *latency = row->latency;

	printf("%8" PRIu64 " %5u %7u %11" PRIu64 " %11.2f %11.2f %15.2f %11.2f %9.2f %11.2f %12.2f "
	       "%13.2f %11.2f %13.6f %16.3f %16.3f\n",
	       row->point->size, row->point->depth, row->point->threads, row->operations,
	       microseconds(latency->min), microseconds(latency->max),
	       microseconds(histogram_percentile(latency, 50)), row->mean_ns / (double)NS_PER_US,
	       microseconds(histogram_percentile(latency, 99)),
	       microseconds(histogram_percentile(latency, 99.9)),
	       microseconds(histogram_percentile(latency, 99.99)),
	       microseconds(histogram_percentile(latency, 99.999)), row->mib_per_second,
	       row->ops_per_second / 1e6, row->client_cpu_ns / (double)NS_PER_US,
	       row->server_cpu_ns / (double)NS_PER_US);
}

static void print_json_row(const struct row *row)
{
	const struct wire_point *point = row->point;

	printf("{\"op\":\"%s\",\"size\":%" PRIu64 ",\"depth\":%u,\"threads\":%u,\"pattern\":\"%s\","
	       "\"read_percent\":%u,\"flush_every\":%u,\"span\":%" PRIu64 ",",
	       wire_op_name(point->op), point->size, point->depth, point->threads, row->pattern,
	       point->read_percent, point->flush_every, point->span);
	printf("\"medium\":\"%s\",\"path\":\"%s\",\"flush\":\"%s\",\"wait\":\"%s\","
	       "\"server_wait\":\"%s\",",
	       row->medium, row->path, row->flush, wait_name(point->wait), row->server_wait);
	printf("\"operations\":%" PRIu64 ",\"reads\":%" PRIu64 ",\"seconds\":%.6f,"
	       "\"ops_per_second\":%.2f,\"mib_per_second\":%.4f,\"client_cpu_ns_per_op\":%.2f,"
	       "\"server_cpu_ns_per_op\":%.2f,",
	       row->operations, row->reads, row->seconds, row->ops_per_second, row->mib_per_second,
	       row->client_cpu_ns, row->server_cpu_ns);
	printf("\"latency_ns\":{\"min\":%" PRIu64 ",\"mean\":%.1f,\"max\":%" PRIu64,
	       row->latency->min, row->mean_ns, row->latency->max);
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		printf(",\"%g\":%" PRIu64, percentiles[i],
		       histogram_percentile(row->latency, percentiles[i]));
	printf("}}");
}

static void print_csv_head(void)
{
	printf("op,size,depth,threads,pattern,read_percent,flush_every,span,medium,path,flush,wait,"
	       "server_wait,operations,reads,seconds,ops_per_second,mib_per_second,"
	       "client_cpu_ns_per_op,server_cpu_ns_per_op,latency_ns_min,latency_ns_mean,"
	       "latency_ns_max");
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		printf(",latency_ns_%g", percentiles[i]);
	putchar('\n');
}

static void print_csv_row(const struct row *row)
{
	const struct wire_point *point = row->point;

	printf("%s,%" PRIu64 ",%u,%u,%s,%u,%u,%" PRIu64 ",%s,%s,%s,%s,%s,", wire_op_name(point->op),
	       point->size, point->depth, point->threads, row->pattern, point->read_percent,
	       point->flush_every, point->span, row->medium, row->path, row->flush,
	       wait_name(point->wait), row->server_wait);
	printf("%" PRIu64 ",%" PRIu64 ",%.6f,%.2f,%.4f,%.2f,%.2f,%" PRIu64 ",%.1f,%" PRIu64,
	       row->operations, row->reads, row->seconds, row->ops_per_second, row->mib_per_second,
	       row->client_cpu_ns, row->server_cpu_ns, row->latency->min, row->mean_ns,
	       row->latency->max);
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		printf(",%" PRIu64, histogram_percentile(row->latency, percentiles[i]));
	putchar('\n');
}

void wire_report_row(struct wire_report *report, const struct wire_point *point,
                     const struct wire_offer *offer, const struct wire_tally *tally)
{
	const struct row row = make_row(point, offer, tally);

	switch (report->format) {
	case WIRE_TABLE:
		if (report->rows == 0 || report->last_op != point->op)
			print_table_head(&row);
		print_table_row(&row);
		break;
	case WIRE_JSON:
		puts(report->rows == 0 ? "[" : ",");
		print_json_row(&row);
		break;
	case WIRE_CSV:
		if (report->rows == 0)
			print_csv_head();
		print_csv_row(&row);
		break;
	}
	report->rows++;
	report->last_op = point->op;
}

void wire_report_end(const struct wire_report *report)
{
	if (report->format == WIRE_JSON && report->rows > 0)
		puts("\n]");
}
