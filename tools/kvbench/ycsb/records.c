#include "tools/kvbench/ycsb/records.h"

#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/kvbench/ycsb/stamps.h"

#define MAX_DIGITS 20
/*
 * Random values start at one of this many cache lines of one text, so making one copies nothing.
 * kvbench wire's bytes begin at a cache line too.
 */
#define RANDOM_LINES 64
#define FIRST_PRINTABLE 32
#define PRINTABLE_COUNT 96

/* Writes backwards from `end`, two digits to a division. Returns where the number begins. */
static char *write_decimal(char *end, uint64_t number)
{
	static const char pairs[] = "00010203040506070809101112131415161718192021222324"
				    "25262728293031323334353637383940414243444546474849"
				    "50515253545556575859606162636465666768697071727374"
				    "75767778798081828384858687888990919293949596979899";

	for (; number >= 100; number /= 100) {
		end -= 2;
		memcpy(end, pairs + 2 * (number % 100), 2);
	}
	if (number < 10) {
		end[-1] = (char)('0' + number);
		return end - 1;
	}
	memcpy(end - 2, pairs + 2 * number, 2);
	return end - 2;
}

static size_t count_digits(uint64_t number)
{
	static const uint64_t powers[MAX_DIGITS] = {0,
	                                            10U,
	                                            100U,
	                                            1000U,
	                                            10000U,
	                                            100000U,
	                                            1000000U,
	                                            10000000U,
	                                            100000000U,
	                                            1000000000U,
	                                            10000000000U,
	                                            100000000000U,
	                                            1000000000000U,
	                                            10000000000000U,
	                                            100000000000000U,
	                                            1000000000000000U,
	                                            10000000000000000U,
	                                            100000000000000000U,
	                                            1000000000000000000U,
	                                            10000000000000000000U};
	/* 1233 / 4096 is log10(2), which gives the count or one less. */
	const size_t guess = (size_t)(64 - __builtin_clzll(number | 1)) * 1233 >> 12;

	return guess + (number >= powers[guess]);
}

void key_name_format(struct key_name *name, const struct workload *workload, uint64_t number)
{
	/* Copying a fixed length needs no call, and covers the usual paddings. */
	static const char start[] = KEY_PREFIX "000000000000000000000000000";
	const size_t prefix = sizeof(KEY_PREFIX) - 1;

	if (workload->hashed_keys)
		number = ycsb_hash(number);
	name->length = prefix + max_u64(count_digits(number), workload->zero_padding);
	memcpy(name->text, start, sizeof(start));
	if (name->length >= sizeof(start))
		memset(name->text + prefix, '0', workload->zero_padding);
	write_decimal(name->text + name->length, number);
}

/* A field under construction, with Java's String.hashCode() of what it holds so far. */
struct field {
	char *next;
	char *end;
	uint32_t hash;
};

static void field_add(struct field *field, const char *text, size_t length)
{
	const size_t fitting = min_u64(length, (size_t)(field->end - field->next));
	uint32_t hash = field->hash;

	for (size_t i = 0; i < fitting; i++)
		hash = hash * 31 + (uint8_t)text[i];
	memcpy(field->next, text, fitting);
	field->next += fitting;
	field->hash = hash;
}

static void field_add_number(struct field *field, int64_t number)
{
	char digits[MAX_DIGITS + 1];
	char *first = write_decimal(digits + sizeof(digits), (uint64_t)llabs(number));

	if (number < 0)
		*--first = '-';
	field_add(field, first, (size_t)(digits + sizeof(digits) - first));
}

/* Each field is KEY:FIELDNAME, then again and again a colon and the hash of all before. */
static void build_deterministic(const struct workload *workload, const struct key_name *key,
                                char *record)
{
	for (uint64_t i = 0; i < workload->field_count; i++) {
		char *start = record + i * workload->field_length;
		struct field field = {.next = start, .end = start + workload->field_length};

		field_add(&field, key->text, key->length);
		field_add(&field, ":", 1);
		field_add(&field, workload->field_prefix, strlen(workload->field_prefix));
		field_add_number(&field, (int64_t)i);
		while (field.next < field.end) {
			field_add(&field, ":", 1);
			field_add_number(&field, (int32_t)field.hash);
		}
	}
}

static uint64_t length_choices(const struct workload *workload)
{
	return workload->field_length - workload->min_field_length + 1;
}

int record_maker_init(struct record_maker *maker, const struct workload *workload, size_t slots,
                      struct rng *rng)
{
	const size_t padded = align_up(workload_record_bytes(workload), CACHE_LINE);
	/* Random text is never changed, so any number of values can share it. */
	const size_t slot_bytes =
		slots > 1 && (workload->verify || workload->data_integrity) ? padded : 0;
	const size_t size =
		slot_bytes > 0 ? slots * slot_bytes : padded + RANDOM_LINES * CACHE_LINE;

	*maker = (struct record_maker){.workload = workload,
	                               .bytes = aligned_alloc(CACHE_LINE, size),
	                               .length = size,
	                               .slot_bytes = slot_bytes};
	if (workload->data_integrity)
		maker->expected = malloc(padded + 1);
	if (maker->bytes == NULL || (workload->data_integrity && maker->expected == NULL)) {
		record_maker_free(maker);
		return fail_memory();
	}
	for (size_t i = 0; i < size; i++)
		maker->bytes[i] = (char)(FIRST_PRINTABLE + rng_below(rng, PRINTABLE_COUNT));
	if (workload->field_length_distribution == DISTRIBUTION_ZIPFIAN &&
	    workload->field_count > 0)
		zipfian_init(&maker->lengths, length_choices(workload));
	return RPKV_OK;
}

void record_maker_free(struct record_maker *maker)
{
	free(maker->bytes);
	free(maker->expected);
	*maker = (struct record_maker){0};
}

static size_t draw_field_length(const struct record_maker *maker, struct rng *rng)
{
	const struct workload *workload = maker->workload;

	if (workload->field_length_distribution == DISTRIBUTION_HISTOGRAM)
		return length_histogram_draw(&workload->lengths, rng);
	if (workload->field_length_distribution == DISTRIBUTION_UNIFORM)
		return workload->min_field_length + rng_below(rng, length_choices(workload));
	return workload->min_field_length + zipfian_rank(&maker->lengths, rng_unit(rng));
}

static size_t draw_record_length(const struct record_maker *maker, struct rng *rng)
{
	const struct workload *workload = maker->workload;
	size_t length = 0;

	if (workload->field_length_distribution == DISTRIBUTION_CONSTANT)
		return workload_record_bytes(workload);
	for (uint64_t i = 0; i < workload->field_count; i++)
		length += draw_field_length(maker, rng);
	return workload->verify ? max_u64(length, MIN_STAMPED_BYTES) : length;
}

char *record_make(struct record_maker *maker, size_t slot, const struct key_name *key,
                  struct rng *rng, size_t *length)
{
	char *value = maker->bytes + slot * maker->slot_bytes;

	*length = draw_record_length(maker, rng);
	if (maker->workload->data_integrity)
		build_deterministic(maker->workload, key, value);
	else if (maker->slot_bytes == 0)
		value += rng_below(rng, RANDOM_LINES) * CACHE_LINE;
	return value;
}

bool record_is_intact(struct record_maker *maker, const struct key_name *key, const void *value,
                      size_t length)
{
	if (length != workload_record_bytes(maker->workload))
		return false;
	build_deterministic(maker->workload, key, maker->expected);
	return length == 0 || memcmp(value, maker->expected, length) == 0;
}
