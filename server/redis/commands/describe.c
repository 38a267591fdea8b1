/* What the server says of its commands and settings. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/decimal.h"
#include "server/redis/commands/handlers.h"

#define LONGEST_SETTING_PATTERN 64

static void describe_flags(struct reply *reply, unsigned traits)
{
	const size_t start = buffer_length(reply->out);
	const bool is_scripted = traits & SCRIPTED;
	const struct {
		bool applies;
		const char *name;
	} flags[] = {
		{!is_scripted && traits & WRITES, "write"},
		{traits & READS || (is_scripted && !(traits & WRITES)), "readonly"},
		{traits & NO_SCRIPT, "noscript"},
		{traits & BEFORE_AUTH, "no_auth"},
		{is_scripted, "movablekeys"},
	};
	size_t count = 0;

	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		if (flags[i].applies)
			resp_status(reply, flags[i].name);
		count += flags[i].applies;
	}
	resp_insert_head(reply, start, resp_set, count);
}

static void describe(struct reply *reply, const struct command *command)
{
	if (command == NULL || command->traits & UNLISTED) {
		resp_nil(reply);
		return;
	}
	resp_array(reply, 10);
	resp_text(reply, command->name);
	resp_integer(reply, command->arity);
	describe_flags(reply, command->traits);
	resp_integer(reply, command->keys.first);
	resp_integer(reply, command->keys.last);
	resp_integer(reply, command->keys.step);
	/* No categories, tips, key specifications or subcommands. */
	for (int i = 0; i < 4; i++)
		resp_set(reply, 0);
}

static void name(struct reply *reply, const struct command *command)
{
	resp_text(reply, command->name);
}

/* Returns their number. With NULL it only counts. */
static size_t list_commands(const struct call *call,
                            void (*tell)(struct reply *reply, const struct command *command))
{
	const struct redis_service *service = call->redis->service;
	const size_t start = buffer_length(call->reply->out);
	size_t count = 0;

	for (size_t i = 0; i < service->command_count; i++) {
		if (service->commands[i].traits & UNLISTED)
			continue;
		count++;
		if (tell != NULL)
			tell(call->reply, &service->commands[i]);
	}
	if (tell != NULL)
		resp_insert_head(call->reply, start, resp_array, count);
	return count;
}

static void list_keys(const struct call *call, const struct word *words, size_t count)
{
	const struct command *command = command_find(call->redis->service, words[0]);
	int64_t script_keys = 0;

	if (command == NULL) {
		resp_error(call->reply, "ERR Invalid command specified");
	} else if (command->traits & SCRIPTED && count >= 3 &&
	           decimal_read(words[2].bytes, words[2].length, &script_keys) &&
	           (uint64_t)script_keys <= count - 3) {
		resp_array(call->reply, (size_t)script_keys);
		for (int64_t i = 0; i < script_keys; i++)
			resp_bulk(call->reply, words[3 + i].bytes, words[3 + i].length);
	} else if (command->keys.step == 0) {
		resp_error(call->reply, "ERR The command has no key arguments");
	} else if (command->arity > 0 ? count != (size_t)command->arity
	                              : count < (size_t)-command->arity) {
		resp_error(call->reply, "ERR Invalid number of arguments specified for command");
	} else {
		const size_t step = (size_t)command->keys.step;
		const size_t last = command->keys.last < 0 ? count - 1 : (size_t)command->keys.last;

		resp_array(call->reply, (last - 1) / step + 1);
		for (size_t i = 1; i <= last; i += step)
			resp_bulk(call->reply, words[i].bytes, words[i].length);
	}
}

void redis_command(struct call *call)
{
	const struct word *words = call->words;

	if (call->count == 1 || (call->count == 2 && word_is(words[1], "info"))) {
		list_commands(call, describe);
	} else if (word_is(words[1], "info")) {
		resp_array(call->reply, call->count - 2);
		for (size_t i = 2; i < call->count; i++)
			describe(call->reply, command_find(call->redis->service, words[i]));
	} else if (word_is(words[1], "count") && call->count == 2) {
		resp_integer(call->reply, (int64_t)list_commands(call, NULL));
	} else if (word_is(words[1], "list") && call->count == 2) {
		list_commands(call, name);
	} else if (word_is(words[1], "getkeys") && call->count > 2) {
		list_keys(call, words + 2, call->count - 2);
	} else if (word_is(words[1], "docs")) {
		/* Clients ask for hints, and do without. */
		resp_map(call->reply, 0);
	} else {
		call_refuse_subcommand(call, "COMMAND COUNT, INFO, LIST, GETKEYS and DOCS");
	}
}

static bool is_asked_for(const struct call *call, const char *setting)
{
	for (const struct word *word = call->words + 2; word < call->words + call->count; word++)
		if (word_is(*word, setting) ||
		    (word->length <= LONGEST_SETTING_PATTERN &&
		     word_matches((struct word){(const uint8_t *)setting, strlen(setting)}, *word)))
			return true;
	return false;
}

/* The settings under which Redis would promise as much. */
void redis_config(struct call *call)
{
	char clients[DECIMAL_BYTES + 1];
	char value_bytes[DECIMAL_BYTES + 1];
	const char *const settings[][2] = {
		{"appendonly", "yes"},
		{"appendfsync", "always"},
		{"save", ""},
		{"databases", "1"},
		{"maxmemory-policy", "noeviction"},
		{"maxclients", clients},
		{"proto-max-bulk-len", value_bytes},
		{"timeout", "0"},
	};
	const size_t start = buffer_length(call->reply->out);
	size_t count = 0;

	if (!word_is(call->words[1], "get") || call->count < 3) {
		call_refuse_subcommand(call, "CONFIG GET");
		return;
	}
	snprintf(clients, sizeof(clients), "%" PRIu32, call->redis->service->max_connections);
	snprintf(value_bytes, sizeof(value_bytes), "%" PRIu32,
	         store_max_value(call->redis->session->store));
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (!is_asked_for(call, settings[i][0]))
			continue;
		resp_text(call->reply, settings[i][0]);
		resp_text(call->reply, settings[i][1]);
		count++;
	}
	resp_insert_head(call->reply, start, resp_map, count);
}

/* As in a Redis that has these logs turned off. Monitoring asks for them at each scrape. */
void redis_empty_log(struct call *call)
{
	if (word_is(call->words[1], "len"))
		resp_integer(call->reply, 0);
	else if (word_is(call->words[1], "get") || word_is(call->words[1], "latest"))
		resp_array(call->reply, 0);
	else if (word_is(call->words[1], "histogram"))
		resp_map(call->reply, 0);
	else
		call_refuse_subcommand(call,
		                       "SLOWLOG GET and LEN, and LATENCY LATEST and HISTOGRAM");
}
