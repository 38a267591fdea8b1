#include "server/redis/base/call.h"

#include <inttypes.h>
#include <time.h>

#include "kv/base/clock.h"
#include "kv/base/decimal.h"
#include "kv/base/text.h"
#include "kv/session/term.h"

#define LONGEST_NAME 16
/* Most transactions end sooner, and so are spared the system call for their processor time. */
#define FIRST_LOOK_NS (2 * NS_PER_MS)

static uint8_t hash_name(const uint8_t *name, size_t length)
{
	unsigned hash = 0;

	for (size_t i = 0; i < length; i++)
		hash = hash * 37 + (name[i] | 0x20U);
	return (uint8_t)hash;
}

void commands_index(struct redis_service *service)
{
	for (size_t i = 0; i < service->command_count; i++) {
		const char *name = service->commands[i].name;
		uint8_t place = hash_name((const uint8_t *)name, strlen(name));

		while (service->command_index[place] != 0)
			place++;
		service->command_index[place] = (uint8_t)(i + 1);
	}
}

const struct command *command_find(const struct redis_service *service, struct word name)
{
	for (uint8_t place = hash_name(name.bytes, min_u64(name.length, LONGEST_NAME));
	     service->command_index[place] != 0; place++) {
		const struct command *command =
			&service->commands[service->command_index[place] - 1];

		if (word_is(name, command->name))
			return command;
	}
	return NULL;
}

struct shown_word word_shown(struct word word)
{
	struct shown_word shown;

	escape_bytes(word.bytes, word.length, shown.text, sizeof(shown.text));
	return shown;
}

void call_refuse_arity(const struct call *call)
{
	resp_error(call->reply, "ERR wrong number of arguments for '%s' command",
	           call->command->name);
}

void call_refuse_reader(const struct call *call)
{
	resp_error(call->reply,
	           "NOPERM this user has no permissions to run the '%s' command; its secret may "
	           "only read",
	           call->command->name);
}

void call_refuse_subcommand(const struct call *call, const char *served)
{
	resp_error(call->reply,
	           "ERR unknown subcommand '%s', or wrong number of arguments; rpkv serves %s",
	           word_shown(call->words[1]).text, served);
}

static bool keys_are_within_limits(const struct call *call)
{
	const struct command *command = call->command;
	const size_t first = (size_t)command->keys.first;
	const size_t step = (size_t)command->keys.step;
	const size_t end = command->keys.last < 0 ? call->count : (size_t)command->keys.last + 1;

	if (end - first > step * RPKV_MAX_BATCH) {
		resp_error(call->reply, "ERR a command takes up to 2048 keys; split it");
		return false;
	}
	for (size_t i = first; i < end; i += step) {
		if (call->words[i].length > RPKV_MAX_KEY) {
			resp_error(call->reply,
			           "ERR a key may have up to 4096 bytes; shorten or hash it");
			return false;
		}
	}
	return true;
}

bool call_is_admissible(const struct call *call)
{
	const struct command *command = call->command;

	if (command == NULL) {
		resp_error(
			call->reply,
			"ERR unknown command '%s'; rpkv serves only the commands in its redis.md",
			word_shown(call->words[0]).text);
	} else if (command->arity >= 0 ? call->count != (size_t)command->arity
	                               : call->count < (size_t)-command->arity) {
		call_refuse_arity(call);
	} else if (!call->redis->session->greeted && !(command->traits & BEFORE_AUTH)) {
		resp_error(call->reply, NEEDS_AUTH);
	} else if ((command->traits & (WRITES | SCRIPTED)) == WRITES &&
	           call->redis->session->card.reads_only) {
		call_refuse_reader(call);
	} else if (command->traits & (READS | WRITES | SCRIPTED) &&
	           redis_is_on_backup(call->redis)) {
		term_explain_backup(call->redis->session, RPKV_READ_ONLY);
		resp_error(call->reply, "READONLY %s", rpkv_errmsg());
	} else {
		return command->keys.step == 0 || keys_are_within_limits(call);
	}
	return false;
}

void call_count(const struct call *call)
{
	uint8_t *place = buffer_extend(&call->redis->ran, 1);

	if (place != NULL)
		*place = (uint8_t)(call->command - call->redis->service->commands);
}

/* By the processor's time, or a busy machine or a cold disk would fail harmless ones. */
bool call_is_overdue(const struct call *call)
{
	struct workspace *workspace = call->workspace;
	const uint64_t limit_ns = call->redis->service->time_limit_ns;
	const uint64_t now_ns = clock_now_ns();
	struct timespec cpu = {0};

	if (workspace->looks_at_ns == 0)
		workspace->looks_at_ns = now_ns + FIRST_LOOK_NS;
	if (now_ns < workspace->looks_at_ns)
		return false;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);

	const uint64_t cpu_ns = (uint64_t)cpu.tv_sec * NS_PER_S + (uint64_t)cpu.tv_nsec;

	if (workspace->cpu_began_ns == 0)
		workspace->cpu_began_ns = cpu_ns;
	if (cpu_ns - workspace->cpu_began_ns < limit_ns) {
		workspace->looks_at_ns = now_ns + limit_ns - (cpu_ns - workspace->cpu_began_ns);
		return false;
	}
	transaction_fail(call->transaction,
	                 fail(RPKV_INVALID,
	                      "the script or transaction ran for more than %" PRIu64
	                      " ms, and nothing was changed; give it less to do",
	                      limit_ns / NS_PER_MS));
	return true;
}

void call_nested(struct call *call)
{
	if (!call_is_admissible(call))
		return;
	call_count(call);
	call->command->handle(call);
}

struct held_key *call_key(const struct call *call, size_t word, enum depth depth)
{
	return transaction_key(call->transaction, call->words[word].bytes, call->words[word].length,
	                       depth);
}

struct held_key *call_look_up(const struct call *call, size_t word, enum depth depth)
{
	struct held_key *held = call_key(call, word, depth);

	call->redis->mode.hits += held->is_present;
	call->redis->mode.misses += !held->is_present;
	return held;
}

void call_store_copy(const struct call *call, struct held_key *held, const void *value,
                     size_t length)
{
	uint8_t *target = transaction_edit(call->transaction, held, length, 0);

	if (target != NULL)
		copy_bytes(target, value, length);
}

void call_store(const struct call *call, struct held_key *held, size_t word)
{
	const struct word value = call->words[word];

	if (call->place == CALL_ALONE)
		transaction_lend(call->transaction, held, value.bytes, value.length);
	else
		call_store_copy(call, held, value.bytes, value.length);
}

bool call_number(const struct call *call, size_t word, int64_t *number)
{
	if (decimal_read(call->words[word].bytes, call->words[word].length, number))
		return true;
	resp_error(call->reply, NOT_A_NUMBER);
	return false;
}

bool call_database(const struct call *call, size_t word)
{
	int64_t number = 0;

	if (!call_number(call, word, &number))
		return false;
	if (number != 0)
		resp_error(call->reply, NO_SUCH_DATABASE);
	return number == 0;
}

void call_reply_value(const struct call *call, const struct held_key *held)
{
	if (held->is_present)
		resp_bulk(call->reply, held->value, held->length);
	else
		resp_nil(call->reply);
}
