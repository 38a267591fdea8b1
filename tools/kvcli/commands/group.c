/* Describing a group, and the orders that an operator gives it. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "kv/base/text.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"

static int by_name(const void *a, const void *b)
{
	return strcmp(((const rpkv_member *)a)->name, ((const rpkv_member *)b)->name);
}

static int print_json(const rpkv_group_info *group)
{
	json_t *members = json_array();
	json_t *object =
		json_pack("{s:I, s:o}", "epoch", (json_int_t)group->epoch, "members", members);
	bool is_whole = object != NULL;

	for (const rpkv_member *row = group->members;
	     is_whole && row < group->members + group->member_count; row++)
		is_whole = json_array_append_new(
				   members,
				   json_pack("{s:s, s:s, s:I, s:s}", "name", ESCAPED(row->name),
		                             "address", ESCAPED(row->address), "position",
		                             (json_int_t)row->position, "role",
		                             role_name((enum rpkv_role)row->role))) == 0;

	const int status = is_whole ? json_lines_print_object(object) : fail_memory();

	json_decref(object);
	return status;
}

static int describe(rpkv *db, bool as_json)
{
	rpkv_group_info group;
	const int status = rpkv_group(db, &group, sizeof(group));

	if (status != RPKV_OK)
		return status;
	if (group.members[0].role != RPKV_ROLE_PRIMARY)
		program_say("member %s hears no primary, so this is only what it knows itself",
		            shown(group.members[0].name));
	qsort(group.members, group.member_count, sizeof(*group.members), by_name);
	if (as_json)
		return print_json(&group);
	printf("epoch: %" PRIu64 "\n%-16s %-12s %16s  %s\n", group.epoch, "name", "role",
	       "position", "address");
	for (const rpkv_member *row = group.members; row < group.members + group.member_count;
	     row++)
		printf("%-16s %-12s %16" PRIu64 "  %s\n", ESCAPED(row->name),
		       role_name((enum rpkv_role)row->role), row->position, ESCAPED(row->address));
	return RPKV_OK;
}

static int refound_at_own_address(rpkv *db, const struct invocation *call, const char *name)
{
	rpkv_group_info group;
	rpkv *own = NULL;
	int status = rpkv_group(db, &group, sizeof(group));
	const rpkv_member *row = group.members;

	if (status != RPKV_OK)
		return status;
	while (row < group.members + group.member_count && strcmp(row->name, name) != 0)
		row++;
	if (row == group.members + group.member_count)
		return fail(RPKV_NOT_FOUND, "the group has no member %s; see kvcli group",
		            shown(name));
	status = rpkv_open(row->address, &call->store, &own);
	if (status == RPKV_OK)
		status = rpkv_group_refound(own, name);
	rpkv_close(own);
	return status;
}

/* Only that member can do it. If it is not the one that was given, the group says where it is. */
static int refound(rpkv *db, const struct invocation *call, const char *name)
{
	int status = rpkv_group_refound(db, name);

	if (status == RPKV_INVALID || status == RPKV_NOT_FOUND)
		status = refound_at_own_address(db, call, name);
	if (status == RPKV_OK)
		program_say("refounded the group from %s; any write that it lacked is lost",
		            shown(name));
	return status;
}

int command_group(const struct invocation *call)
{
	const char *order = call->argument_count > 0 ? call->arguments[0] : "";
	const bool promotes = strcmp(order, "promote") == 0;
	rpkv *db = NULL;

	if (call->argument_count > 0 && (call->argument_count != 2 || call->json ||
	                                 (!promotes && strcmp(order, "remove") != 0)))
		return fail(RPKV_INVALID, "usage: kvcli group [--json], kvcli group promote NAME "
		                          "[--force], or kvcli group remove NAME");
	if (call->force && !promotes)
		return fail(RPKV_INVALID, "--force is only for kvcli group promote NAME");

	int status = rpkv_open(call->address, &call->store, &db);

	if (status == RPKV_OK && call->argument_count == 0)
		status = describe(db, call->json);
	else if (status == RPKV_OK && call->force)
		status = refound(db, call, call->arguments[1]);
	else if (status == RPKV_OK)
		status =
			(promotes ? rpkv_group_promote : rpkv_group_remove)(db, call->arguments[1]);
	rpkv_close(db);
	return status;
}
