/* Commands on a part of a value, or on the number that it spells. They keep the key's expiry. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/decimal.h"
#include "server/redis/commands/handlers.h"

#define WOULD_OVERFLOW "ERR increment or decrement would overflow"
/* The largest long double fits, in all its digits. */
#define FLOAT_TEXT_BYTES 5120

void redis_strlen(struct call *call)
{
	resp_integer(call->reply, (int64_t)call_look_up(call, 1, DEPTH_HEAD)->length);
}

static void write_at(struct call *call, struct held_key *held, size_t offset, struct word piece)
{
	uint8_t *value =
		transaction_edit(call->transaction, held,
	                         max_u64(held->length, offset + piece.length), held->length);

	if (value != NULL)
		copy_bytes(value + offset, piece.bytes, piece.length);
}

void redis_append(struct call *call)
{
	struct held_key *held = call_key(call, 1, DEPTH_VALUE);

	write_at(call, held, held->length, call->words[2]);
	resp_integer(call->reply, (int64_t)held->length);
}

void redis_setrange(struct call *call)
{
	int64_t offset = 0;

	if (!call_number(call, 2, &offset))
		return;
	if (offset < 0) {
		resp_error(call->reply, "ERR offset is out of range");
		return;
	}

	struct held_key *held = call_key(call, 1, DEPTH_VALUE);

	if (call->words[3].length > 0)
		write_at(call, held, (size_t)offset, call->words[3]);
	resp_integer(call->reply, (int64_t)held->length);
}

/* A negative position counts from the end. */
static uint64_t from_start(int64_t position, size_t length)
{
	return position >= 0                 ? (uint64_t)position
	       : position < -(int64_t)length ? 0
	                                     : (uint64_t)(position + (int64_t)length);
}

void redis_getrange(struct call *call)
{
	int64_t first = 0;
	int64_t last = 0;

	if (!call_number(call, 2, &first) || !call_number(call, 3, &last))
		return;

	const struct held_key *held = call_look_up(call, 1, DEPTH_VALUE);
	const uint64_t start = from_start(first, held->length);
	const uint64_t end = min_u64(from_start(last, held->length) + 1, held->length);

	if (start >= end || (first < 0 && first > last))
		resp_text(call->reply, "");
	else
		resp_bulk(call->reply, held->value + start, end - start);
}

const char *addition_read_amount(const struct call *call, int64_t *amount)
{
	*amount = 1;
	if (call->count == 3 && !decimal_read(call->words[2].bytes, call->words[2].length, amount))
		return NOT_A_NUMBER;
	if (call->command->variant & NEGATED && __builtin_sub_overflow(0, *amount, amount))
		return "ERR decrement would overflow";
	return NULL;
}

static void answer_sum(struct redis *redis, struct reply *reply, const uint8_t *frame)
{
	const int status = frame_at(frame).status;
	int64_t sum = 0;

	(void)redis;
	frame_payload(frame, &sum, sizeof(sum));
	if (status == RPKV_OK)
		resp_integer(reply, sum);
	else if (status == RPKV_UNSUPPORTED || status == RPKV_INVALID)
		resp_error(reply, "%s", status == RPKV_INVALID ? WOULD_OVERFLOW : NOT_A_NUMBER);
	else
		redis_explain(reply, frame);
}

void addition_ask(const struct call *call, int64_t amount)
{
	const struct word key = call->words[1];
	uint8_t *payload = frame_begin(&call->redis->frames,
	                               (struct frame){(uint32_t)(sizeof(amount) + key.length),
	                                              FRAME_ADD, RPKV_OK, (uint16_t)key.length});

	if (payload != NULL) {
		memcpy(payload, &amount, sizeof(amount));
		copy_bytes(payload + sizeof(amount), key.bytes, key.length);
	}
	redis_expect(call->redis, call->reply, payload != NULL ? RPKV_OK : RPKV_IO,
	             (struct redis_step){answer_sum, 0});
}

void redis_incr(struct call *call)
{
	int64_t amount = 0;
	int64_t sum = 0;
	uint8_t digits[DECIMAL_BYTES];
	const char *complaint = addition_read_amount(call, &amount);

	if (complaint != NULL) {
		resp_error(call->reply, "%s", complaint);
		return;
	}

	struct held_key *held = call_key(call, 1, DEPTH_VALUE);

	if (held->is_present && !decimal_read(held->value, held->length, &sum)) {
		resp_error(call->reply, NOT_A_NUMBER);
	} else if (__builtin_add_overflow(sum, amount, &sum)) {
		resp_error(call->reply, WOULD_OVERFLOW);
	} else {
		call_store_copy(call, held, digits, decimal_write(digits, sum));
		resp_integer(call->reply, sum);
	}
}

static bool read_float(const uint8_t *bytes, size_t length, long double *number)
{
	char text[FLOAT_TEXT_BYTES];
	char *end = NULL;

	if (length == 0 || length >= sizeof(text) || isspace(bytes[0]))
		return false;
	memcpy(text, bytes, length);
	text[length] = '\0';
	errno = 0;
	*number = strtold(text, &end);
	return end == text + length && !isnan(*number) &&
	       !(errno == ERANGE && (isinf(*number) || *number == 0));
}

/* With 17 decimals, less the zeros at their end, and never an exponent. */
static struct word write_float(char text[FLOAT_TEXT_BYTES], long double number)
{
	size_t length = (size_t)snprintf(text, FLOAT_TEXT_BYTES, "%.17Lf", number);

	while (text[length - 1] == '0')
		length--;
	length -= text[length - 1] == '.';

	const bool is_minus_zero = length == 2 && memcmp(text, "-0", 2) == 0;

	return (struct word){(const uint8_t *)text + is_minus_zero, length - is_minus_zero};
}

void redis_incrbyfloat(struct call *call)
{
	struct held_key *held = call_key(call, 1, DEPTH_VALUE);
	const locale_t outer = uselocale(call->redis->service->plain_locale);
	long double number = 0;
	long double amount = 0;
	char text[FLOAT_TEXT_BYTES];

	if ((held->is_present && !read_float(held->value, held->length, &number)) ||
	    !read_float(call->words[2].bytes, call->words[2].length, &amount)) {
		resp_error(call->reply, "ERR value is not a valid float");
	} else if (!isfinite(number + amount)) {
		resp_error(call->reply, "ERR increment would produce NaN or Infinity");
	} else {
		const struct word sum = write_float(text, number + amount);

		call_store_copy(call, held, sum.bytes, sum.length);
		resp_bulk(call->reply, sum.bytes, sum.length);
	}
	uselocale(outer);
}
