#include "kv/write/addition.h"

#include "kv/base/decimal.h"

void addition_unresolve(struct write *write)
{
	write->header = (struct record){.stamp = STAMP_PENDING,
	                                .value_length = DECIMAL_BYTES,
	                                .key_length = (uint16_t)write->key.length,
	                                .kind = RECORD_VALUE,
	                                .flags = RECORD_EXPIRES};
	write->size = (uint32_t)record_size(&write->header);
}

void addition_load(const struct store *store, const uint8_t *key, size_t key_length, int64_t amount,
                   struct write *write)
{
	*write = (struct write){
		.key = key_of(key, key_length, store->seed), .adds = true, .amount = amount};
	addition_unresolve(write);
	table_prefetch(&store->table, write->key.hash);
}

static int read_number(const struct store *store, const struct write *writes, size_t index,
                       int64_t *number)
{
	const struct found *before = &writes[index].before;
	const struct record *header = &before->header;
	const uint8_t *record = slot_record(store, before->slot);
	int32_t earlier = writes[index].earlier;

	while (earlier >= 0 && !writes[earlier].effective)
		earlier = writes[earlier].earlier;
	if (earlier >= 0) {
		header = &writes[earlier].header;
		record = writes[earlier].record;
	} else if (before->damaged || !record_body_is_intact(header, record)) {
		return RPKV_CORRUPT;
	}
	return decimal_read(record + record_key_offset(header) + header->key_length,
	                    header->value_length, number)
	               ? RPKV_OK
	               : RPKV_UNSUPPORTED;
}

int addition_resolve(const struct store *store, struct write *writes, size_t index, bool present)
{
	struct write *write = &writes[index];
	uint8_t digits[DECIMAL_BYTES];
	int64_t number = 0;
	const int status = present ? read_number(store, writes, index, &number) : RPKV_OK;

	if (status != RPKV_OK)
		return status;
	if (__builtin_add_overflow(number, write->amount, &write->sum))
		return RPKV_INVALID;
	write->expiry_ms = present ? write->before.expiry_ms : 0;
	write->header.flags = write->expiry_ms != 0 ? RECORD_EXPIRES : 0;
	write->header.value_length = (uint32_t)decimal_write(digits, write->sum);
	write->size = (uint32_t)record_size(&write->header);
	record_build(write->room, &write->header, write->expiry_ms, write->key.bytes, digits);
	write->record = write->room;
	return RPKV_OK;
}
