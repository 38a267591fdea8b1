#include "tests/sim/workload.h"

#include "tests/sim/verdict.h"
#include "tests/support/seeded.h"

#define HOT_KEYS 6
#define LONGEST_KEY 13
#define LONGEST_LIFE_MS 400

uint32_t workload_roll(struct workload *workload, uint32_t bound)
{
	return (uint32_t)(seeded_next(&workload->random) % bound);
}

static uint16_t spell_key(uint32_t key, uint8_t bytes[LONGEST_KEY])
{
	memset(bytes, (int)('a' + key), LONGEST_KEY);
	return (uint16_t)(1 + key % LONGEST_KEY);
}

/* Some keys are written so seldom that the cleaner must move them. */
static uint32_t choose_key(struct workload *workload)
{
	static const uint32_t reach[] = {HOT_KEYS, HOT_KEYS, 2 * HOT_KEYS, 3 * HOT_KEYS};

	if (workload_roll(workload, 64) == 0)
		return KEYS - 1 - workload_roll(workload, HOT_KEYS);
	return workload_roll(workload, reach[workload_roll(workload, COUNT_OF(reach))]);
}

/* Returns the status that the condition leads to. */
static int add_condition(struct workload *workload, const struct model *model, uint32_t key,
                         struct record *header)
{
	const struct value before = model_foresee(model, key);
	const uint64_t versions[] = {before.version, before.version, 0,
	                             model->highest_version[key]};
	const uint64_t version = versions[workload_roll(workload, COUNT_OF(versions))];

	switch (workload_roll(workload, 16)) {
	case 0:
	case 1:
		header->flags |= RECORD_IF_VERSION;
		header->stamp = STAMP_PENDING | version;
		return version == before.version && (version != 0 || before.id == 0)
		               ? RPKV_OK
		               : RPKV_CONFLICT;
	case 2:
		header->flags |= RECORD_IF_PRESENT;
		return before.id != 0 ? RPKV_OK : RPKV_CONFLICT;
	case 3:
		header->flags |= RECORD_MUST_EXIST;
		return before.id != 0 ? RPKV_OK : RPKV_NOT_FOUND;
	default:
		return RPKV_OK;
	}
}

/* Returns the time as the record carries it. */
static uint64_t add_expiry(struct workload *workload, const struct model *model,
                           struct value *value, struct record *header)
{
	const uint64_t life_ms = workload_roll(workload, LONGEST_LIFE_MS);

	header->flags |= RECORD_EXPIRES;
	value->expiry_ms = model->now_ms + life_ms;
	return workload_roll(workload, 2) == 0 ? value->expiry_ms : EXPIRY_RELATIVE | life_ms;
}

static void add_change(struct workload *workload, const struct model *model, uint32_t key,
                       uint8_t flags, struct draft *draft)
{
	const bool append = flags & RECORD_APPEND;
	struct record header = {.stamp = STAMP_PENDING, .kind = RECORD_TOMBSTONE, .flags = flags};
	struct value value = {0};
	uint8_t key_bytes[LONGEST_KEY];
	uint8_t bytes[SMALL_MAX_VALUE];
	uint64_t expiry = 0;

	if (append || workload_roll(workload, 4) != 0) {
		const uint32_t longest = workload_roll(workload, 3) == 0 ? SMALL_MAX_VALUE : 64;

		value.id = ++workload->last_id;
		value.length =
			longest - workload_roll(workload, longest - (uint32_t)sizeof(value.id) + 1);
		memcpy(bytes, &value.id, sizeof(value.id));
		seeded_fill(bytes + sizeof(value.id), value.length - sizeof(value.id), value.id);
		header.kind = RECORD_VALUE;
		if (!append && workload_roll(workload, 4) == 0)
			expiry = add_expiry(workload, model, &value, &header);
	}

	const int status = append ? RPKV_OK : add_condition(workload, model, key, &header);

	if (draft->unit.status == RPKV_OK)
		draft->unit.status = status;
	header.key_length = spell_key(key, key_bytes);
	header.value_length = value.length;
	record_build(draft->records + draft->length, &header, expiry, key_bytes, bytes);
	draft->length += (uint32_t)record_size(&header);
	draft->unit.changes[draft->unit.count++] = (struct change){key, value};
}

bool workload_draft(struct workload *workload, const struct model *model, int stream, bool append,
                    struct draft *draft)
{
	const bool batch = !append && workload_roll(workload, 4) == 0;
	const uint32_t wanted = batch ? 2 + workload_roll(workload, MOST_CHANGES - 1) : 1;
	uint32_t keys[MOST_CHANGES];
	uint32_t count = 0;

	for (int try = 0; try < 8 && count < wanted; try++) {
		const uint32_t key = choose_key(workload);
		const int writer = model_writer_of(model, key);

		if (writer < 0 || writer == stream)
			keys[count++] = key;
	}
	draft->unit = (struct unit){0};
	draft->length = 0;
	for (uint32_t i = 0; i < count; i++)
		add_change(workload, model, keys[i],
		           (append ? RECORD_APPEND : 0) | (i + 1 < count ? RECORD_CONTINUES : 0),
		           draft);
	return count > 0 && model->streams[stream].count < MOST_PENDING;
}

struct value workload_read(struct peer *peer, uint32_t key)
{
	uint8_t key_bytes[LONGEST_KEY];
	const uint8_t *reply = peer_ask(peer, FRAME_GET, key_bytes, spell_key(key, key_bytes));
	const int status = frame_at(reply).status;
	struct item item;
	const uint8_t *body = item_parse(reply, &item);

	if (status != RPKV_OK || body == NULL || item.value_length < sizeof(uint64_t)) {
		expect(status == RPKV_NOT_FOUND, "reading key %u gave status %d", key, status);
		return (struct value){0};
	}

	const uint8_t *bytes = body + item.key_length;
	const uint64_t id = load_u64(bytes);

	expect(seeded_matches(bytes + sizeof(id), item.value_length - sizeof(id), id),
	       "key %u is torn", key);
	return (struct value){id, item.version, item.expiry_ms, item.value_length};
}

uint32_t workload_count_present(struct peer *peer)
{
	struct buffer gets = {0};
	uint8_t key_bytes[LONGEST_KEY];
	uint32_t present = 0;

	for (uint32_t key = 0; key < KEYS; key++)
		frame_append_get(&gets, key_bytes, spell_key(key, key_bytes));

	const uint8_t *reply = peer_ask(peer, FRAME_READ, buffer_data(&gets), buffer_length(&gets));

	for (uint32_t at = sizeof(struct frame) + sizeof(struct listing);
	     at < frame_at(reply).length; at += frame_at(reply + at).length)
		present += frame_at(reply + at).status == RPKV_OK;
	buffer_free(&gets);
	return present;
}

void workload_read_all(struct peer *peer, struct value seen[KEYS])
{
	for (uint32_t key = 0; key < KEYS; key++)
		seen[key] = workload_read(peer, key);
}

void workload_take_reply(struct model *model, int stream, const uint8_t *reply)
{
	const struct frame frame = frame_at(reply);
	const int expected = model->streams[stream].units[0].status;
	uint64_t version = 0;

	expect(frame.type == FRAME_WRITE && frame_payload(reply, &version, sizeof(version)) &&
	               frame.status == expected && (version != 0) == (expected == RPKV_OK),
	       "a write of stream %d got a reply of type %u with status %u, not status %d", stream,
	       frame.type, frame.status, expected);
	model_settle_first(model, stream, version);
}
