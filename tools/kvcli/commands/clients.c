/* Showing a server's connections, and ending one. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "kv/base/text.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"

static const char *protocol_name(const rpkv_client *client)
{
	return client->speaks_redis ? "redis" : "rpkv";
}

static void print_json(void *context, const rpkv_client *client)
{
	int *status = context;
	json_t *object = json_pack(
		"{s:I, s:s, s:s, s:s, s:s, s:I, s:I, s:I, s:I}", "id", (json_int_t)client->id,
		"peer", ESCAPED(client->peer), "name", ESCAPED(client->name), "access",
		access_name((enum rpkv_access)client->access), "protocol", protocol_name(client),
		"age_ms", (json_int_t)client->age_ms, "operations", (json_int_t)client->operations,
		"bytes_in", (json_int_t)client->bytes_in, "bytes_out",
		(json_int_t)client->bytes_out);

	if (*status == RPKV_OK)
		*status = object != NULL ? json_lines_print_object(object) : fail_memory();
	json_decref(object);
}

static void print_row(void *has_header, const rpkv_client *client)
{
	if (!*(bool *)has_header)
		printf("%6s  %-22s %-6s %-8s %7s %11s %12s %12s  %s\n", "id", "peer", "access",
		       "protocol", "seconds", "operations", "bytes in", "bytes out", "name");
	*(bool *)has_header = true;
	printf("%6" PRIu64 "  %-22s %-6s %-8s %7" PRIu64 " %11" PRIu64 " %12" PRIu64 " %12" PRIu64
	       "  %s\n",
	       client->id, ESCAPED(client->peer), access_name((enum rpkv_access)client->access),
	       protocol_name(client), client->age_ms / 1000, client->operations, client->bytes_in,
	       client->bytes_out, ESCAPED(client->name));
}

int command_clients(const struct invocation *call)
{
	const bool kills = call->argument_count > 0;
	int printing = RPKV_OK;
	uint64_t id = 0;
	rpkv *db = NULL;

	if (kills &&
	    (call->argument_count != 2 || call->json || strcmp(call->arguments[0], "kill") != 0 ||
	     parse_count(call->arguments[1], &id) != RPKV_OK))
		return fail(RPKV_INVALID,
		            "usage: kvcli clients [--json], or kvcli clients kill ID");
	if (!begins_with_scheme(call->address))
		return fail(RPKV_INVALID,
		            "only a server has clients; give its address with --store");

	int status = rpkv_open(call->address, &call->store, &db);

	if (status == RPKV_OK && kills)
		status = rpkv_dismiss_client(db, id);
	else if (status == RPKV_OK && call->json)
		status = rpkv_clients(db, print_json, &printing);
	else if (status == RPKV_OK)
		status = rpkv_clients(db, print_row, &(bool){false});
	rpkv_close(db);
	return status != RPKV_OK ? status : printing;
}
