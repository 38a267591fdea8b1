/* The server's metrics in Prometheus's text format. docs/metrics.md explains them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/text.h"
#include "kv/engine/engine.h"
#include "server/server.h"

struct page {
	FILE *stream;
	const char *family; /* the name of the samples that follow */
};

static void begin(struct page *page, const char *family, const char *type, const char *help)
{
	page->family = family;
	fprintf(page->stream, "# HELP %s %s\n# TYPE %s %s\n", family, help, family, type);
}

static void single(struct page *page, const char *family, const char *type, const char *help,
                   uint64_t value)
{
	begin(page, family, type, help);
	fprintf(page->stream, "%s %" PRIu64 "\n", family, value);
}

static void labelled(const struct page *page, const char *label, const char *name, uint64_t value)
{
	fprintf(page->stream, "%s{%s=\"%s\"} %" PRIu64 "\n", page->family, label, name, value);
}

/* Without floating point, whose printing follows the host program's locale. */
static void print_seconds(FILE *stream, uint64_t seconds, uint64_t ns)
{
	uint64_t fraction = ns % NS_PER_S;
	int digits = 9;

	fprintf(stream, "%" PRIu64, seconds + ns / NS_PER_S);
	if (fraction == 0)
		return;
	for (; fraction % 10 == 0; fraction /= 10)
		digits--;
	fprintf(stream, ".%0*" PRIu64, digits, fraction);
}

static void print_identity(struct page *page, const rpkv_store_stats *stats)
{
	begin(page, "rpkv_info", "gauge", "The release and the pool; always 1.");
	fprintf(page->stream, "%s{version=\"%s\",format=\"%" PRIu32 "\",pool_id=\"", page->family,
	        RPKV_VERSION, stats->format);
	for (size_t i = 0; i < sizeof(stats->pool_id); i++)
		fprintf(page->stream, "%02x", stats->pool_id[i]);
	fprintf(page->stream, "\",medium=\"%s\",survives=\"%s\"} 1\n", medium_name(stats->medium),
	        survival_name(stats->survives_power_loss));
	single(page, "rpkv_read_only", "gauge",
	       "1 once a sync has failed or the pool's file is lost.", stats->read_only);
	begin(page, "process_cpu_seconds_total", "counter", "CPU time of the process.");
	fprintf(page->stream, "%s ", page->family);
	print_seconds(page->stream, 0, stats->cpu_ns);
	fputc('\n', page->stream);
}

static void print_operations(struct page *page, const rpkv_server *server,
                             const rpkv_store_stats *stats)
{
	static const char *const kinds[WRITE_KINDS] = {
		[WRITE_PUT] = "put", [WRITE_APPEND] = "append", [WRITE_DELETE] = "delete"};
	static const char *const reasons[STATUS_COUNT] = {
		[RPKV_NOT_FOUND] = "not_found", [RPKV_CONFLICT] = "conflict",
		[RPKV_FULL] = "full",           [RPKV_CORRUPT] = "corrupt",
		[RPKV_INVALID] = "invalid",     [RPKV_READ_ONLY] = "read_only",
		[RPKV_FENCED] = "fenced",       [RPKV_UNKNOWN] = "unknown"};
	const struct write_counts counts = engine_count_writes(server->store);
	uint64_t refused_otherwise = 0;

	begin(page, "rpkv_operations_total", "counter", "Keys read or written.");
	labelled(page, "operation", "get", stats->served_gets);
	labelled(page, "operation", "one_sided_get", stats->one_sided_gets);
	for (size_t kind = 0; kind < WRITE_KINDS; kind++)
		labelled(page, "operation", kinds[kind], counts.written[kind]);

	begin(page, "rpkv_refused_writes_total", "counter", "Keys whose writes failed.");
	for (size_t status = 0; status < STATUS_COUNT; status++) {
		if (reasons[status] != NULL)
			labelled(page, "reason", reasons[status], counts.refused[status]);
		else
			refused_otherwise += counts.refused[status];
	}
	labelled(page, "reason", "other", refused_otherwise);
	single(page, "rpkv_memory_registrations_total", "counter",
	       "Regions registered with a NIC for leases and one-sided gets.",
	       load_relaxed(&server->registrar.registered));
	single(page, "rpkv_damaged_reads_total", "counter", "Gets that met a damaged record.",
	       load_relaxed(&server->damaged_reads));
}

static void print_histogram(const struct page *page, const rpkv_server *server,
                            enum request_kind kind, const char *name)
{
	uint64_t count = 0;
	double total_ns = 0;

	for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
		for (size_t i = 0; i < server->loop_count; i++)
			count += (uint64_t)load_relaxed(
				&server->loops[i].latencies[kind].counts[bucket]);
		fprintf(page->stream, "%s_bucket{request=\"%s\",le=\"", page->family, name);
		if (bucket + 1 < LATENCY_BUCKETS)
			print_seconds(page->stream, 0, latency_bounds_ns[bucket]);
		else
			fputs("+Inf", page->stream);
		fprintf(page->stream, "\"} %" PRIu64 "\n", count);
	}
	for (size_t i = 0; i < server->loop_count; i++)
		total_ns += load_relaxed(&server->loops[i].latencies[kind].total_ns);

	const uint64_t seconds = (uint64_t)(total_ns / NS_PER_S);
	const double ns = total_ns - (double)seconds * NS_PER_S;

	fprintf(page->stream, "%s_sum{request=\"%s\"} ", page->family, name);
	print_seconds(page->stream, seconds, ns > 0 ? (uint64_t)ns : 0);
	fprintf(page->stream, "\n%s_count{request=\"%s\"} %" PRIu64 "\n", page->family, name,
	        count);
}

static void print_latency(struct page *page, const rpkv_server *server)
{
	static const char *const names[REQUEST_KINDS] = {[REQUEST_OTHER] = "other",
	                                                 [REQUEST_GET] = "get",
	                                                 [REQUEST_MULTI_GET] = "multi_get",
	                                                 [REQUEST_WRITE] = "write",
	                                                 [REQUEST_COMMIT] = "commit",
	                                                 [REQUEST_SYNC] = "sync",
	                                                 [REQUEST_SCAN] = "scan"};

	begin(page, "rpkv_request_duration_seconds", "histogram",
	      "From the server's taking a request to its sending the reply.");
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
		print_histogram(page, server, kind, names[kind]);
}

static void print_space(struct page *page, const rpkv_store_stats *stats)
{
	single(page, "rpkv_keys", "gauge", "Keys in the store.", stats->keys);
	single(page, "rpkv_pool_bytes", "gauge", "The size of the pool.", stats->pool_bytes);
	single(page, "rpkv_live_bytes", "gauge",
	       "Current records, with their headers and index entries.", stats->live_bytes);
	single(page, "rpkv_free_bytes", "gauge", "How many more live bytes the pool takes.",
	       stats->free_bytes);
	single(page, "rpkv_table_bytes", "gauge", "Memory that the lookup table uses.",
	       stats->table_bytes);
	single(page, "rpkv_segments", "gauge", "Segments in the pool.", stats->segments);
	single(page, "rpkv_free_segments", "gauge", "Segments that hold no record.",
	       stats->free_segments);
	single(page, "rpkv_client_leases", "gauge", "Segments that clients may write into.",
	       stats->client_leases);
	single(page, "rpkv_damaged_segments", "gauge", "Segments that the cleaner cannot free.",
	       stats->damaged_segments);
	single(page, "rpkv_cleaned_segments_total", "counter", "Segments that the cleaner freed.",
	       stats->cleaned_segments);
	single(page, "rpkv_cleaned_bytes_total", "counter", "Live bytes that the cleaner copied.",
	       stats->cleaned_bytes);
}

/* A socket's path may hold any bytes. The caller closes the braces. */
static void print_listener(const struct page *page, const struct endpoint *endpoint)
{
	char text[4 * ADDRESS_TEXT_BYTES + 4];

	escape_bytes(endpoint->address, strlen(endpoint->address), text, sizeof(text));
	fprintf(page->stream, "%s{listener=\"", page->family);
	for (const char *next = text; *next != '\0'; next++) {
		if (*next == '\\' || *next == '"')
			fputc('\\', page->stream);
		fputc(*next, page->stream);
	}
	fputc('"', page->stream);
}

static void print_connections(struct page *page, const rpkv_server *server)
{
	static const char *const reasons[REFUSAL_KINDS] = {
		[REFUSAL_DENIED] = "denied",       [REFUSAL_LIMIT] = "limit",
		[REFUSAL_MALFORMED] = "malformed", [REFUSAL_STALLED] = "stalled",
		[REFUSAL_VERSION] = "version",     [REFUSAL_OTHER] = "other"};
	const struct endpoint *end = server->endpoints + server->endpoint_count;

	single(page, "rpkv_max_connections", "gauge", "The limit on connections.",
	       server->options.max_connections);
	single(page, "rpkv_max_memory_bytes", "gauge", "The budget for connections' buffers.",
	       server->options.max_memory);
	single(page, "rpkv_connection_memory_bytes", "gauge", "How much of that they hold.",
	       (uint64_t)load_relaxed(&server->memory_budget.used));
	begin(page, "rpkv_connections", "gauge", "Admitted clients that are connected.");
	for (const struct endpoint *endpoint = server->endpoints; endpoint < end; endpoint++) {
		print_listener(page, endpoint);
		fprintf(page->stream, "} %" PRId64 "\n", load_relaxed(&endpoint->counts.open));
	}
	begin(page, "rpkv_admitted_connections_total", "counter", "Clients that were admitted.");
	for (const struct endpoint *endpoint = server->endpoints; endpoint < end; endpoint++) {
		print_listener(page, endpoint);
		fprintf(page->stream, "} %" PRId64 "\n", load_relaxed(&endpoint->counts.admitted));
	}
	begin(page, "rpkv_refused_connections_total", "counter",
	      "Clients that were refused or dropped.");
	for (const struct endpoint *endpoint = server->endpoints; endpoint < end; endpoint++) {
		for (size_t kind = 0; kind < REFUSAL_KINDS; kind++) {
			print_listener(page, endpoint);
			fprintf(page->stream, ",reason=\"%s\"} %" PRId64 "\n", reasons[kind],
			        load_relaxed(&endpoint->counts.refusals[kind]));
		}
	}
}

static void print_group(struct page *page, struct member *member, const rpkv_store_stats *stats)
{
	rpkv_group_info group;

	view_describe(member, &group);
	single(page, "rpkv_group_primary", "gauge", "1 while this member is the primary.",
	       stats->role == RPKV_ROLE_PRIMARY);
	single(page, "rpkv_group_epoch", "gauge", "Rises with each new primary.", group.epoch);
	single(page, "rpkv_group_members", "gauge", "Members that the group knows.",
	       group.member_count);
	single(page, "rpkv_group_copies", "gauge", "Members that are in sync, with the primary.",
	       stats->copies);
	single(page, "rpkv_group_min_copies", "gauge", "With fewer in sync, writes are refused.",
	       member->min_copies);
	single(page, "rpkv_group_arbiter_up", "gauge", "1 if etcd answers, and has the group.",
	       !atomic_load(&member->arbiter_is_down));
	begin(page, "rpkv_group_member_lag_seconds", "gauge",
	      "On the primary: for how long a member has not been in sync.");
	for (size_t i = 1; i < group.member_count && stats->role == RPKV_ROLE_PRIMARY; i++)
		labelled(page, "member", group.members[i].name, group.members[i].behind_s);
}

static int print_all(struct page *page, rpkv_server *server)
{
	rpkv_store_stats stats;

	if (server->store == NULL)
		return fail(RPKV_IO, "the server has lost its store; see its log");
	sessions_describe(server->store, &server->pool.medium, &stats);
	print_identity(page, &stats);
	print_operations(page, server, &stats);
	print_latency(page, server);
	print_space(page, &stats);
	print_connections(page, server);
	if (server->member != NULL)
		print_group(page, server->member, &stats);
	return RPKV_OK;
}

int rpkv_server_metrics(rpkv_server *server, char **text)
{
	if (server == NULL || text == NULL)
		return fail(RPKV_INVALID,
		            "rpkv_server_metrics needs a server, and a place for the text");
	*text = NULL;
	if (is_inherited(server->generation))
		return fail_inherited_server();

	char *bytes = NULL;
	size_t length = 0;
	struct page page = {.stream = open_memstream(&bytes, &length)};

	if (page.stream == NULL)
		return fail_memory();
	lock_acquire(&server->store_lock);

	const int status = print_all(&page, server);
	const bool cut_short = ferror(page.stream) != 0;

	lock_release(&server->store_lock);
	if (fclose(page.stream) != 0 || cut_short || bytes == NULL || status != RPKV_OK) {
		free(bytes);
		return status != RPKV_OK ? status : fail_memory();
	}
	*text = bytes;
	return RPKV_OK;
}
