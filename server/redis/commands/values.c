/* Getting and setting whole values. */
#include "server/redis/commands/handlers.h"

void redis_get(struct call *call)
{
	call_reply_value(call, call_look_up(call, 1, DEPTH_VALUE));
}

void redis_mget(struct call *call)
{
	resp_array(call->reply, call->count - 1);
	for (size_t i = 1; i < call->count; i++)
		call_reply_value(call, call_look_up(call, i, DEPTH_VALUE));
}

void redis_getdel(struct call *call)
{
	struct held_key *held = call_look_up(call, 1, DEPTH_VALUE);

	call_reply_value(call, held);
	transaction_delete(held);
}

enum option {
	OPTION_NX = 1 << 0,
	OPTION_XX = 1 << 1,
	OPTION_GET = 1 << 2,
	OPTION_KEEPTTL = 1 << 3,
	OPTION_PERSIST = 1 << 4,
	OPTION_EX = 1 << 5,
	OPTION_PX = 1 << 6,
	OPTION_EXAT = 1 << 7,
	OPTION_PXAT = 1 << 8,

	CONDITIONS = OPTION_NX | OPTION_XX,
	TIMES = OPTION_EX | OPTION_PX | OPTION_EXAT | OPTION_PXAT,
	EXPIRIES = TIMES | OPTION_KEEPTTL | OPTION_PERSIST,
};

struct options {
	unsigned given;
	size_t time_word; /* or 0 */
	unsigned units;
};

/* An option may be repeated, but not joined by a rival. */
static bool read_options(const struct call *call, size_t first, unsigned allowed,
                         struct options *options)
{
	static const struct {
		const char *name;
		unsigned option, rivals, units;
	} known[] = {
		{"ex", OPTION_EX, EXPIRIES, 0},
		{"px", OPTION_PX, EXPIRIES, IN_MS},
		{"nx", OPTION_NX, CONDITIONS, 0},
		{"xx", OPTION_XX, CONDITIONS, 0},
		{"get", OPTION_GET, 0, 0},
		{"exat", OPTION_EXAT, EXPIRIES, ABSOLUTE},
		{"pxat", OPTION_PXAT, EXPIRIES, IN_MS | ABSOLUTE},
		{"keepttl", OPTION_KEEPTTL, EXPIRIES, 0},
		{"persist", OPTION_PERSIST, EXPIRIES, 0},
	};

	for (size_t word = first; word < call->count; word++) {
		size_t i = 0;

		while (i < COUNT_OF(known) && !word_is(call->words[word], known[i].name))
			i++;
		if (i == COUNT_OF(known) || !(known[i].option & allowed) ||
		    options->given & known[i].rivals & ~known[i].option ||
		    (known[i].option & TIMES && word + 1 == call->count)) {
			resp_error(call->reply, BAD_SYNTAX);
			return false;
		}
		options->given |= known[i].option;
		if (known[i].option & TIMES) {
			options->time_word = ++word;
			options->units = known[i].units;
		}
	}
	return true;
}

void redis_getex(struct call *call)
{
	struct options options = {0};
	int64_t expiry_ms = 0;

	if (!read_options(call, 2, TIMES | OPTION_PERSIST, &options))
		return;

	struct held_key *held = call_look_up(call, 1, DEPTH_VALUE);

	if (held->is_present && options.time_word != 0 &&
	    !expiry_read(call, options.time_word, options.units, true, &expiry_ms))
		return;
	call_reply_value(call, held);
	if (expiry_ms != 0)
		expiry_apply(call, held, expiry_ms);
	else if (options.given & OPTION_PERSIST)
		transaction_set_expiry(held, 0);
}

static void set(struct call *call, size_t value_word, struct options options)
{
	const bool gets = options.given & OPTION_GET;
	int64_t expiry_ms = 0;

	if (options.time_word != 0 &&
	    !expiry_read(call, options.time_word, options.units, true, &expiry_ms))
		return;

	struct held_key *held =
		gets ? call_look_up(call, 1, DEPTH_VALUE)
		     : call_key(call, 1,
	                        options.given & (CONDITIONS | OPTION_KEEPTTL) ? DEPTH_HEAD
	                                                                      : DEPTH_NAME);
	const bool is_refused = options.given & (held->is_present ? OPTION_NX : OPTION_XX);

	if (gets)
		call_reply_value(call, held);
	else if (is_refused)
		resp_nil(call->reply);
	else
		resp_ok(call->reply);
	if (is_refused)
		return;
	call_store(call, held, value_word);
	if (expiry_ms != 0)
		expiry_apply(call, held, expiry_ms);
	else if (!(options.given & OPTION_KEEPTTL))
		transaction_set_expiry(held, 0);
}

void redis_set(struct call *call)
{
	struct options options = {0};

	if (read_options(call, 3, ~(unsigned)OPTION_PERSIST, &options))
		set(call, 2, options);
}

void redis_setex(struct call *call)
{
	set(call, 3, (struct options){.time_word = 2, .units = call->command->variant});
}

void redis_getset(struct call *call)
{
	set(call, 2, (struct options){.given = OPTION_GET});
}

void redis_mset(struct call *call)
{
	const bool if_absent = call->command->variant & IF_ABSENT;

	if (call->count % 2 == 0) {
		call_refuse_arity(call);
		return;
	}
	for (size_t i = 1; if_absent && i < call->count; i += 2) {
		if (call_key(call, i, DEPTH_HEAD)->is_present) {
			resp_integer(call->reply, 0);
			return;
		}
	}
	for (size_t i = 1; i < call->count; i += 2) {
		struct held_key *held = call_key(call, i, DEPTH_NAME);

		call_store(call, held, i + 1);
		transaction_set_expiry(held, 0);
	}
	if (if_absent)
		resp_integer(call->reply, 1);
	else
		resp_ok(call->reply);
}
