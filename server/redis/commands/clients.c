/* CLIENT: naming, showing and ending connections, those of librpkv too. */
#include <inttypes.h>
#include <stdio.h>

#include "kv/base/decimal.h"
#include "kv/session/clients.h"
#include "server/redis/commands/handlers.h"

static bool is_plain(uint8_t byte)
{
	return byte > ' ' && byte <= '~';
}

bool redis_take_name(struct call *call, struct word name)
{
	for (size_t i = 0; i < name.length; i++) {
		if (!is_plain(name.bytes[i])) {
			resp_error(call->reply,
			           "ERR Client names cannot contain spaces, newlines or "
			           "special characters.");
			return false;
		}
	}
	/* Cut, since a client that is refused its name may give up. */
	client_set_name(call->redis->session, name.bytes, name.length);
	return true;
}

static const char *user_of(const rpkv_client *client)
{
	return client->access == RPKV_ACCESS_NONE ? ""
	                                          : user_name(client->access == RPKV_ACCESS_READ);
}

static int add_line(struct buffer *text, rpkv_client client)
{
	char line[sizeof(client) + 256];

	/* A writer's name may have any bytes, and must not pass for further fields. */
	for (char *byte = client.name; *byte != '\0'; byte++)
		if (!is_plain((uint8_t)*byte))
			*byte = '?';

	const int length = snprintf(line, sizeof(line),
	                            "id=%" PRIu64 " addr=%s name=%s age=%" PRIu64
	                            " flags=%s db=0 user=%s tot-net-in=%" PRIu64
	                            " tot-net-out=%" PRIu64 " tot-cmds=%" PRIu64 " protocol=%s\n",
	                            client.id, client.peer, client.name, client.age_ms / 1000,
	                            client.access == RPKV_ACCESS_MEMBER ? "M" : "N",
	                            user_of(&client), client.bytes_in, client.bytes_out,
	                            client.operations, client.speaks_redis ? "redis" : "rpkv");

	return buffer_append(text, line, (size_t)length);
}

struct filter_of_clients {
	const struct call *call;
	bool spares_caller;
};

static bool word_equals(struct word word, const char *text)
{
	return word.length == strlen(text) && memcmp(word.bytes, text, word.length) == 0;
}

static bool word_is_id(struct word word, uint64_t id)
{
	int64_t number = 0;

	return decimal_read(word.bytes, word.length, &number) && (uint64_t)number == id;
}

/* `field` is a filter's name, which its value follows. */
static bool passes(const struct word *field, const rpkv_client *client)
{
	if (word_is(*field, "id"))
		return word_is_id(field[1], client->id);
	if (word_is(*field, "addr"))
		return word_equals(field[1], client->peer);
	if (word_is(*field, "user"))
		return word_equals(field[1], user_of(client));
	if (word_is(*field, "type"))
		return word_is(field[1],
		               client->access == RPKV_ACCESS_MEMBER ? "master" : "normal");
	return true;
}

static bool is_listed(const struct call *call, const rpkv_client *client)
{
	bool is_named = call->count == 2;

	for (size_t i = 3; i < call->count; i++)
		is_named |= passes((struct word[]){call->words[2], call->words[i]}, client);
	return is_named;
}

static void list(struct call *call)
{
	struct buffer clients = {0};
	struct buffer text = {0};
	int status = clients_describe(call->redis->session->store, &clients);

	for (const rpkv_client *client = (const rpkv_client *)buffer_data(&clients);
	     status == RPKV_OK &&
	     (const uint8_t *)client < buffer_data(&clients) + buffer_length(&clients);
	     client++)
		if (is_listed(call, client))
			status = add_line(&text, *client);
	call->reply->lacks_memory |= status != RPKV_OK;
	resp_verbatim(call->reply, buffer_data(&text), buffer_length(&text));
	buffer_free(&clients);
	buffer_free(&text);
}

static void describe_own(struct call *call)
{
	struct buffer text = {0};

	call->reply->lacks_memory |=
		add_line(&text, client_describe(call->redis->session)) != RPKV_OK;
	resp_verbatim(call->reply, buffer_data(&text), buffer_length(&text));
	buffer_free(&text);
}

static bool is_chosen(void *context, const struct session *session)
{
	const struct filter_of_clients *filter = context;
	const struct call *call = filter->call;
	const rpkv_client client = client_describe(session);
	bool chosen = !filter->spares_caller || session != call->redis->session;

	if (call->count == 3)
		return word_equals(call->words[2], client.peer);
	for (size_t i = 2; i < call->count; i += 2)
		chosen &= passes(call->words + i, &client);
	return chosen;
}

static bool read_filters(const struct call *call, struct filter_of_clients *filter)
{
	for (const struct word *field = call->words + 2; field < call->words + call->count;
	     field += 2) {
		if (call->count % 2 == 0 && word_is(*field, "skipme")) {
			filter->spares_caller = !word_is(field[1], "no");
		} else if (call->count % 2 != 0 ||
		           !(word_is(*field, "id") || word_is(*field, "addr") ||
		             word_is(*field, "user") || word_is(*field, "type"))) {
			resp_error(call->reply, BAD_SYNTAX);
			return false;
		}
	}
	return true;
}

static void kill_clients(struct call *call)
{
	struct filter_of_clients filter = {call, true};

	if (call->redis->session->card.reads_only) {
		call_refuse_reader(call);
		return;
	}
	if (call->count > 3 && !read_filters(call, &filter))
		return;

	const size_t count = clients_dismiss(call->redis->session->store, is_chosen, &filter,
	                                     "another client asked for that");

	if (call->count > 3)
		resp_integer(call->reply, (int64_t)count);
	else if (count > 0)
		resp_ok(call->reply);
	else
		resp_error(call->reply, "ERR No such client");
}

static bool is_subcommand(const struct call *call, const char *name, size_t words)
{
	return call->count == words && word_is(call->words[1], name);
}

void redis_client(struct call *call)
{
	const struct client_card *card = &call->redis->session->card;

	if (is_subcommand(call, "setname", 3)) {
		if (redis_take_name(call, call->words[2]))
			resp_ok(call->reply);
	} else if (is_subcommand(call, "getname", 2) && card->name[0] == '\0') {
		resp_nil(call->reply);
	} else if (is_subcommand(call, "getname", 2)) {
		resp_text(call->reply, card->name);
	} else if (is_subcommand(call, "id", 2)) {
		resp_integer(call->reply, (int64_t)card->id);
	} else if (is_subcommand(call, "info", 2)) {
		describe_own(call);
	} else if (word_is(call->words[1], "list") &&
	           (call->count == 2 || word_is(call->words[2], "id") ||
	            word_is(call->words[2], "type"))) {
		list(call);
	} else if (word_is(call->words[1], "kill") && call->count > 2) {
		kill_clients(call);
	} else if (word_is(call->words[1], "setinfo") || is_subcommand(call, "no-evict", 3)) {
		resp_ok(call->reply);
	} else {
		call_refuse_subcommand(
			call,
			"CLIENT ID, INFO, LIST, KILL, SETNAME, GETNAME, SETINFO and NO-EVICT");
	}
}
