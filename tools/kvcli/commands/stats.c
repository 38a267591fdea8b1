/* Describing a store. Text and JSON come from one object, so they have the same fields. */
#include <jansson.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/reading.h"

#define TOLERATED_SKEW_MS 120000

int fetch_stats(const char *address, const rpkv_options *options, rpkv_store_stats *stats)
{
	rpkv *db;
	int status = open_to_read(address, options, &db);

	if (status != RPKV_OK)
		return status;
	status = rpkv_stats(db, stats, sizeof(*stats));
	rpkv_close(db);
	return status;
}

static bool add_counts(json_t *object, const rpkv_store_stats *stats)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{"keys", stats->keys},
		{"live_bytes", stats->live_bytes},
		{"free_bytes", stats->free_bytes},
		{"pool_bytes", stats->pool_bytes},
		{"max_value", stats->max_value},
		{"format", stats->format},
		{"table_bytes", stats->table_bytes},
		{"segments", stats->segments},
		{"segment_bytes", stats->segment_bytes},
		{"free_segments", stats->free_segments},
		{"connections", stats->connections},
		{"client_leases", stats->client_leases},
		{"cleaned_segments", stats->cleaned_segments},
		{"cleaned_bytes", stats->cleaned_bytes},
		{"served_gets", stats->served_gets},
		{"one_sided_gets", stats->one_sided_gets},
		{"cpu_ns", stats->cpu_ns},
		{"expired_until_ms", stats->expired_until_ms},
		{"damaged_segments", stats->damaged_segments},
		{"order_bytes", stats->order_bytes},
		{"history_bytes", stats->history_bytes},
		{"position", stats->position},
		{"oldest_position", stats->oldest_position},
		{"copies", max_u64(stats->copies, stats->role == RPKV_ROLE_ALONE)},
	};

	for (size_t i = 0; i < COUNT_OF(counts); i++)
		if (json_object_set_new(object, counts[i].name,
		                        json_integer((json_int_t)counts[i].value)) != 0)
			return false;
	return true;
}

/* NULL for a lack of memory. */
static json_t *describe(const rpkv_store_stats *stats)
{
	char pool_id[2 * sizeof(stats->pool_id) + 1];

	for (size_t i = 0; i < sizeof(stats->pool_id); i++)
		snprintf(pool_id + 2 * i, 3, "%02x", stats->pool_id[i]);

	json_t *object =
		json_pack("{s:s, s:s, s:s, s:[s*, s], s:b}", "pool_id", pool_id, "medium",
	                  medium_name((enum rpkv_medium)stats->medium), "survives",
	                  survival_name(stats->survives_power_loss), "methods",
	                  stats->offers_apm ? method_name(RPKV_METHOD_APM) : NULL,
	                  method_name(RPKV_METHOD_GPSPM), "read_only", stats->read_only != 0);

	if (object != NULL &&
	    (!add_counts(object, stats) ||
	     json_object_set_new(object, "role",
	                         json_string(role_name((enum rpkv_role)stats->role))) != 0)) {
		json_decref(object);
		return NULL;
	}
	return object;
}

static void print_field(const char *name, const json_t *value)
{
	printf("%s:", name);
	if (json_is_string(value))
		printf(" %s", json_string_value(value));
	else if (json_is_integer(value))
		printf(" %" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_boolean(value))
		printf(" %s", json_is_true(value) ? "true" : "false");
	else
		for (size_t i = 0; i < json_array_size(value); i++)
			printf(" %s", json_string_value(json_array_get(value, i)));
	putchar('\n');
}

int command_stats(const struct invocation *call)
{
	rpkv_store_stats stats;
	int status = fetch_stats(call->address, &call->store, &stats);

	if (status != RPKV_OK)
		return status;

	json_t *object = describe(&stats);

	if (object == NULL)
		return fail_memory();
	if (stats.expired_until_ms > clock_wall_ms() + TOLERATED_SKEW_MS)
		program_say(
			"the store's clock is or was ahead of this one, and keys that were due by "
			"then stay expired; if this warning outlasts the next write with an "
			"expiry, "
			"set that clock right, or move to a new pool with kvcli copy");
	if (call->json)
		status = json_lines_print_object(object);
	else
		for (void *at = json_object_iter(object); at != NULL;
		     at = json_object_iter_next(object, at))
			print_field(json_object_iter_key(at), json_object_iter_value(at));
	json_decref(object);
	return status;
}
