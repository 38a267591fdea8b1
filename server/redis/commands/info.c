/* INFO. A field is there only if rpkv has a true figure for it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/parse.h"
#include "kv/engine/engine.h"
#include "server/redis/commands/handlers.h"

#define SECONDS_PER_DAY 86400

struct report {
	FILE *text;
	const struct redis *redis;
	const struct redis_service *service;
	rpkv_store_stats stats;
};

static void tell(const struct report *report, const char *name, const char *text)
{
	fprintf(report->text, "%s:%s\r\n", name, text);
}

static void count(const struct report *report, const char *name, uint64_t number)
{
	fprintf(report->text, "%s:%" PRIu64 "\r\n", name, number);
}

static void write_server(const struct report *report)
{
	const uint64_t uptime_s = (clock_now_ns() - report->service->started_ns) / NS_PER_S;

	tell(report, "redis_version", REDIS_DIALECT);
	tell(report, "redis_mode", "standalone");
	tell(report, "rpkv_version", RPKV_VERSION);
	tell(report, "os", "Linux");
	count(report, "arch_bits", 8 * sizeof(void *));
	count(report, "process_id", (uint64_t)getpid());
	fputs("run_id:", report->text);
	for (size_t i = 0; i < sizeof(report->service->run_id); i++)
		fprintf(report->text, "%02x", report->service->run_id[i]);
	fputs("\r\n", report->text);
	count(report, "tcp_port", report->redis->port);
	count(report, "uptime_in_seconds", uptime_s);
	count(report, "uptime_in_days", uptime_s / SECONDS_PER_DAY);
}

static void write_clients(const struct report *report)
{
	count(report, "connected_clients", report->stats.connections);
	count(report, "maxclients", report->service->max_connections);
	count(report, "blocked_clients", 0);
	count(report, "tracking_clients", 0);
}

/* Redis's memory is where its keys are, so here it is the pool. Alerts on the ratio then hold. */
static void write_memory(const struct report *report)
{
	const rpkv_store_stats *stats = &report->stats;
	const struct memory_budget *budget = report->redis->session->store->options.memory_budget;

	count(report, "used_memory", stats->live_bytes);
	fprintf(report->text, "used_memory_human:%.2fM\r\n", (double)stats->live_bytes / MIB);
	count(report, "used_memory_dataset", stats->live_bytes);
	count(report, "used_memory_overhead", stats->table_bytes + stats->order_bytes);
	count(report, "maxmemory", stats->live_bytes + stats->free_bytes);
	tell(report, "maxmemory_policy", "noeviction");
	count(report, "mem_clients_normal",
	      budget != NULL ? (uint64_t)load_relaxed(&budget->used) : 0);
	count(report, "number_of_cached_scripts", load_relaxed(&report->service->scripts.count));
}

static void write_persistence(const struct report *report)
{
	count(report, "loading", 0);
	count(report, "rdb_changes_since_last_save", 0);
	count(report, "rdb_bgsave_in_progress", 0);
	count(report, "aof_enabled", 1);
	count(report, "aof_rewrite_in_progress", 0);
	tell(report, "aof_last_write_status", report->stats.read_only ? "err" : "ok");
	tell(report, "rpkv_survives", survival_name(report->stats.survives_power_loss));
	count(report, "rpkv_live_bytes", report->stats.live_bytes);
	count(report, "rpkv_free_bytes", report->stats.free_bytes);
}

static void write_stats(const struct report *report)
{
	const struct redis_counts *counts = &report->service->counts;
	uint64_t commands = 0;

	for (size_t i = 0; i < report->service->command_count; i++)
		commands += load_relaxed(&counts->commands[i].calls);
	count(report, "total_connections_received", load_relaxed(&counts->connections));
	count(report, "total_commands_processed", commands);
	count(report, "total_net_input_bytes", load_relaxed(&counts->input_bytes));
	count(report, "total_net_output_bytes", load_relaxed(&counts->output_bytes));
	count(report, "rejected_connections", load_relaxed(&counts->rejections));
	count(report, "expired_keys",
	      (uint64_t)load_relaxed(&report->redis->session->store->cleaner.expired_keys));
	count(report, "evicted_keys", 0);
	count(report, "keyspace_hits", load_relaxed(&counts->hits));
	count(report, "keyspace_misses", load_relaxed(&counts->misses));
	count(report, "pubsub_channels", 0);
	count(report, "pubsub_patterns", 0);
	count(report, "total_error_replies", load_relaxed(&counts->errors));
	count(report, "rpkv_reruns", load_relaxed(&counts->reruns));
}

static void write_replication(const struct report *report)
{
	const rpkv_store_stats *stats = &report->stats;
	const bool is_backup = redis_is_on_backup(report->redis);

	tell(report, "role", is_backup ? "slave" : "master");
	count(report, "connected_slaves", is_backup ? 0 : stats->copies - (stats->copies > 0));
	if (is_backup)
		tell(report, "master_link_status",
		     stats->role == RPKV_ROLE_IN_SYNC ? "up" : "down");
	count(report, is_backup ? "slave_repl_offset" : "master_repl_offset", stats->position);
}

static void write_cpu(const struct report *report)
{
	struct rusage usage = {0};

	getrusage(RUSAGE_SELF, &usage);
	fprintf(report->text, "used_cpu_sys:%ld.%06ld\r\nused_cpu_user:%ld.%06ld\r\n",
	        (long)usage.ru_stime.tv_sec, (long)usage.ru_stime.tv_usec,
	        (long)usage.ru_utime.tv_sec, (long)usage.ru_utime.tv_usec);
}

static void write_commands(const struct report *report)
{
	const struct redis_service *service = report->service;

	for (size_t i = 0; i < service->command_count; i++) {
		const uint64_t calls = load_relaxed(&service->counts.commands[i].calls);
		const uint64_t duration_ns = load_relaxed(&service->counts.commands[i].duration_ns);

		if (calls > 0 && !(service->commands[i].traits & UNLISTED))
			fprintf(report->text,
			        "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64
			        ",usec_per_call=%.2f\r\n",
			        service->commands[i].name, calls, duration_ns / NS_PER_US,
			        (double)duration_ns / NS_PER_US / (double)calls);
	}
}

static void write_cluster(const struct report *report)
{
	count(report, "cluster_enabled", 0);
}

/* An avg_ttl of 0 means unknown. */
static void write_keyspace(const struct report *report)
{
	fprintf(report->text, "db0:keys=%" PRIu64 ",expires=%" PRIu64 ",avg_ttl=0\r\n",
	        report->stats.keys, engine_count_expiring_keys(report->redis->session->store));
}

static const struct section {
	const char *name;
	const char *title;
	void (*write)(const struct report *report);
	bool is_usual;
} sections[] = {
	{"server", "Server", write_server, true},
	{"clients", "Clients", write_clients, true},
	{"memory", "Memory", write_memory, true},
	{"persistence", "Persistence", write_persistence, true},
	{"stats", "Stats", write_stats, true},
	{"replication", "Replication", write_replication, true},
	{"cpu", "CPU", write_cpu, true},
	{"commandstats", "Commandstats", write_commands, false},
	{"cluster", "Cluster", write_cluster, true},
	{"keyspace", "Keyspace", write_keyspace, true},
};

static void answer(const struct redis *redis, struct reply *reply, const rpkv_store_stats *stats)
{
	char *text = NULL;
	size_t length = 0;
	const struct report report = {open_memstream(&text, &length), redis, redis->service,
	                              *stats};
	const char *separator = "";

	if (report.text == NULL) {
		reply->lacks_memory = true;
		return;
	}

	const locale_t outer = uselocale(redis->service->plain_locale);

	for (size_t i = 0; i < COUNT_OF(sections); i++) {
		if (!(redis->walk.sections >> i & 1))
			continue;
		fprintf(report.text, "%s# %s\r\n", separator, sections[i].title);
		sections[i].write(&report);
		separator = "\r\n";
	}
	uselocale(outer);
	reply->lacks_memory |= fclose(report.text) != 0;
	resp_verbatim(reply, text, length);
	free(text);
}

static void answer_stats(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	rpkv_store_stats stats = {0};

	frame_payload(frame, &stats, sizeof(stats));
	answer(redis, reply, &stats);
}

static bool is_wanted(const struct call *call, const struct section *section)
{
	bool wanted = call->count == 1 && section->is_usual;

	for (const struct word *word = call->words + 1; word < call->words + call->count; word++)
		wanted |= word_is(*word, section->name) || word_is(*word, "all") ||
		          word_is(*word, "everything") ||
		          (word_is(*word, "default") && section->is_usual);
	return wanted;
}

void redis_info(struct call *call)
{
	struct redis *redis = call->redis;
	rpkv_store_stats stats;

	redis->walk.sections = 0;
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		redis->walk.sections |= (uint32_t)is_wanted(call, &sections[i]) << i;
	/* The session first sweeps the keys that have expired, for which a transaction cannot wait.
	 */
	if (call->place == CALL_ALONE) {
		redis_expect(redis, call->reply, frame_append(&redis->frames, FRAME_STATS, NULL, 0),
		             (struct redis_step){answer_stats, 0});
		return;
	}
	sessions_describe(redis->session->store, redis->session->host.medium, &stats);
	answer(redis, call->reply, &stats);
}
