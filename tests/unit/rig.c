#include "tests/unit/rig.h"

#include <errno.h>

#include "kv/engine/engine.h"

static int write_words(void *context, void *target, const void *source, size_t length)
{
	return ((struct rig *)context)->writes_fail ? ENOSPC
	                                            : plain_write(context, target, source, length);
}

static int persist(void *context, const struct span *spans, size_t count)
{
	struct rig *rig = context;

	for (size_t i = 0; i < count; i++)
		rig->persisted_bytes += spans[i].length;
	return ++rig->persists == rig->failing_persist ? EIO : 0;
}

int rig_open(struct rig *rig)
{
	const int status = engine_open(&rig->layout, (struct store_options){0}, &rig->store);

	return status != RPKV_OK ? status : peer_open(&rig->peer, rig->store);
}

void rig_close(struct rig *rig)
{
	if (rig->store == NULL)
		return;
	peer_close(&rig->peer);
	engine_close(rig->store);
	rig->store = NULL;
}

int rig_setup(void **state)
{
	struct rig *rig = must_have(calloc(1, sizeof(*rig)));
	struct platform platform = plain_platform(&rig->plain);

	platform.write = write_words;
	platform.persist = persist;
	*state = rig;
	rig->layout = small_layout(rig->memory, platform);
	return layout_format(&rig->layout, false) != 0 || rig_open(rig) != RPKV_OK;
}

int rig_teardown(void **state)
{
	rig_close(*state);
	free(*state);
	return 0;
}

uint32_t build_record(uint8_t *record, const char *key, const char *value, uint8_t flags)
{
	struct record header = {.stamp = STAMP_PENDING,
	                        .value_length = value == NULL ? 0 : (uint32_t)strlen(value),
	                        .key_length = (uint16_t)strlen(key),
	                        .kind = value == NULL ? RECORD_TOMBSTONE : RECORD_VALUE,
	                        .flags = flags};

	record_build(record, &header, 0, key, value);
	return (uint32_t)record_size(&header);
}

void queue_write(struct peer *peer, const char *key, const char *value)
{
	uint8_t record[SMALL_SEGMENT_BYTES];

	peer_queue(peer, FRAME_WRITE, record, build_record(record, key, value, 0));
}

int next_status(struct peer *peer)
{
	return frame_at(peer_reply(peer)).status;
}

int write_now(struct peer *peer, const char *key, const char *value)
{
	queue_write(peer, key, value);
	assert_int_equal(peer_exchange(peer), RPKV_OK);
	return next_status(peer);
}

int read_expecting(struct peer *peer, const char *key, const char *value)
{
	const uint8_t *reply = peer_ask(peer, FRAME_GET, key, strlen(key));
	struct item item = {0};

	if (frame_at(reply).status != RPKV_OK)
		return frame_at(reply).status;

	const uint8_t *body = item_parse(reply, &item);

	assert_non_null(body);
	assert_int_equal(item.value_length, strlen(value));
	assert_memory_equal(body + item.key_length, value, item.value_length);
	return RPKV_OK;
}

void put_expiring(struct rig *rig, const char *key, uint64_t expiry_ms)
{
	struct record header = {.stamp = STAMP_PENDING,
	                        .key_length = (uint16_t)strlen(key),
	                        .kind = RECORD_VALUE,
	                        .flags = RECORD_EXPIRES};
	uint8_t record[64];

	record_build(record, &header, expiry_ms, key, NULL);
	assert_int_equal(
		frame_at(peer_ask(&rig->peer, FRAME_WRITE, record, record_size(&header))).status,
		RPKV_OK);
}
