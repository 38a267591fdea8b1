#include "tools/kvcli/redis/greeting.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/program.h"
#include "tools/kvcli/progress.h"

#define NAMED_DATABASES 5

/* Like redis-cli, go on where no password is needed: REDISCLI_AUTH may be meant for another. */
static bool needs_no_password(const redisReply *reply)
{
	return redis_is_error(reply, "ERR AUTH <password> called without") ||
	       redis_is_error(reply, "ERR Client sent AUTH, but no password");
}

static int expect_ok(struct redis_link *link, const char *command)
{
	redisReply *reply;
	int status = redis_receive(link, &reply);

	if (status != RPKV_OK)
		return status;
	if (reply->type != REDIS_REPLY_STATUS && !needs_no_password(reply))
		status = redis_fail_reply(link, command, reply);
	freeReplyObject(reply);
	return status;
}

static int log_in(struct redis_link *link)
{
	const struct buffer *user = &link->url->user;
	const size_t length = buffer_length(&link->url->password);
	const void *password = length > 0 ? (const void *)buffer_data(&link->url->password) : "";

	if (buffer_length(user) > 0)
		redis_send(link, "AUTH %b %b", buffer_data(user), buffer_length(user), password,
		           length);
	else if (length > 0)
		redis_send(link, "AUTH %b", password, length);
	else
		return RPKV_OK;
	return expect_ok(link, "AUTH");
}

static void note_other_database(struct redis_survey *survey, uint64_t database, uint64_t keys)
{
	const size_t used = strlen(survey->first_others);
	char *end = survey->first_others + used;
	const size_t room = sizeof(survey->first_others) - used;

	if (survey->other_databases < NAMED_DATABASES)
		snprintf(end, room, "%s%" PRIu64 " (%" PRIu64 " key%s)", used > 0 ? ", " : "",
		         database, keys, plural(keys));
	else if (survey->other_databases == NAMED_DATABASES)
		snprintf(end, room, ", ...");
	survey->other_databases++;
}

static void read_info(const char *info, uint64_t chosen, struct redis_survey *survey)
{
	static const char before[] = "\ndb";
	static const char between[] = ":keys=";

	survey->is_cluster_node = strstr(info, "\ncluster_enabled:1") != NULL;
	survey->is_cut_off_replica = strstr(info, "\nmaster_link_status:down") != NULL;
	while ((info = strstr(info, before)) != NULL) {
		char *end;
		const uint64_t database = strtoull(info + strlen(before), &end, 10);

		info = end;
		if (strncmp(info, between, strlen(between)) != 0)
			continue;

		const uint64_t keys = strtoull(info + strlen(between), NULL, 10);

		if (database == chosen)
			survey->keys = keys;
		else if (keys > 0)
			note_other_database(survey, database, keys);
	}
}

/* Many users may not run INFO, and the load does without it. */
static int take_survey(struct redis_link *link, struct redis_survey *survey)
{
	redisReply *reply;

	redis_send(link, "INFO");

	int status = redis_receive(link, &reply);

	if (status != RPKV_OK)
		return status;
	if (reply->type == REDIS_REPLY_STRING)
		read_info(reply->str, link->url->database, survey);
	else if (redis_is_error(reply, "NOPERM") || redis_is_error(reply, "ERR unknown command"))
		survey->was_refused = true;
	else
		status = redis_fail_reply(link, "INFO", reply);
	freeReplyObject(reply);
	return status;
}

/* Else a cluster's replica sends each read to its primary. If this is refused, that shows later. */
static int allow_replica_reads(struct redis_link *link)
{
	redisReply *reply = NULL;

	redis_send(link, "READONLY");

	const int status = redis_receive(link, &reply);

	freeReplyObject(reply);
	return status;
}

int redis_greet(struct redis_link *link, struct redis_survey *survey)
{
	int status = log_in(link);

	if (status == RPKV_OK && link->url->database != 0) {
		redis_send(link, "SELECT %llu", (unsigned long long)link->url->database);
		status = expect_ok(link, "SELECT");
	}
	if (status == RPKV_OK)
		status = take_survey(link, survey);
	if (status == RPKV_OK && survey->is_cluster_node)
		status = allow_replica_reads(link);
	return status;
}

void redis_survey_say(const struct redis_survey *survey)
{
	if (survey->other_databases > 0)
		program_say("warning: left %" PRIu64
		            " other database%s with keys: %s; to load one, "
		            "end the URL with /NUMBER",
		            survey->other_databases, plural(survey->other_databases),
		            survey->first_others);
	if (survey->is_cluster_node)
		program_say("warning: this node has only its share of a cluster's keys; load from "
		            "each primary that 'redis-cli cluster nodes' lists");
	if (survey->is_cut_off_replica)
		program_say("warning: this replica is out of touch with its primary, so its keys "
		            "may be old or missing; load from the primary");
	if (survey->was_refused)
		program_say("warning: Redis refused INFO, so other databases or a cluster's other "
		            "nodes would go unnoticed; allow the user +info");
}
