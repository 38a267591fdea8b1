#include "tests/sim/model.h"

#include <inttypes.h>
#include <string.h>

#include "kv/base/rpkv_base.h"
#include "tests/sim/verdict.h"

int model_writer_of(const struct model *model, uint32_t key)
{
	for (int number = 0; number < STREAMS; number++) {
		const struct stream *stream = &model->streams[number];

		for (const struct unit *unit = stream->units; unit < stream->units + stream->count;
		     unit++)
			for (size_t i = 0; i < unit->count; i++)
				if (unit->changes[i].key == key)
					return number;
	}
	return -1;
}

static struct value value_after(const struct model *model, const struct stream *stream,
                                size_t prefix, uint32_t key)
{
	struct value value = model->settled[key];

	for (const struct unit *unit = stream->units; unit < stream->units + prefix; unit++)
		for (size_t i = 0; i < unit->count && unit->status == RPKV_OK; i++)
			if (unit->changes[i].key == key)
				value = unit->changes[i].value;
	return value;
}

static bool has_expired(const struct model *model, struct value value)
{
	return value.expiry_ms != 0 && value.expiry_ms <= model->now_ms;
}

struct value model_foresee(const struct model *model, uint32_t key)
{
	struct value value = model->settled[key];
	const int writer = model_writer_of(model, key);

	if (writer >= 0)
		value = value_after(model, &model->streams[writer], model->streams[writer].count,
		                    key);
	return has_expired(model, value) ? (struct value){0} : value;
}

void model_settle_first(struct model *model, int number, uint64_t version)
{
	struct stream *stream = &model->streams[number];
	const struct unit *unit = stream->units;

	for (size_t i = 0; i < unit->count && unit->status == RPKV_OK; i++) {
		const uint32_t key = unit->changes[i].key;

		expect(version == 0 || version > model->highest_version[key],
		       "key %u got version %" PRIu64 " after %" PRIu64, key, version,
		       model->highest_version[key]);
		model->settled[key] = unit->changes[i].value;
		model->settled[key].version = model->settled[key].id != 0 ? version : 0;
	}
	/* Only now, since a batch may name a key twice. */
	for (size_t i = 0; i < unit->count && version != 0; i++)
		model->highest_version[unit->changes[i].key] = version;
	stream->count--;
	stream->acknowledged -= stream->acknowledged > 0;
	memmove(stream->units, stream->units + 1, stream->count * sizeof(*unit));
}

void model_abandon(struct model *model, int number)
{
	struct stream *stream = &model->streams[number];

	expect(stream->acknowledged == 0, "%zu acknowledged appends were dropped",
	       stream->acknowledged);
	stream->count = stream->acknowledged = 0;
}

static bool agrees(const struct model *model, uint32_t key, struct value expected,
                   struct value seen, enum viewpoint view)
{
	if (seen.id == 0)
		return expected.id == 0 || has_expired(model, expected);
	if (has_expired(model, expected) && view != VIEW_RECOVERED_IN_THE_PAST)
		return false;
	return seen.id == expected.id && seen.length == expected.length &&
	       seen.expiry_ms == expected.expiry_ms &&
	       (expected.version != 0 ? seen.version == expected.version
	                              : seen.version > model->highest_version[key]);
}

static void observe(struct model *model, uint32_t key, struct value seen, enum viewpoint view)
{
	const struct value expected = model->settled[key];

	expect(agrees(model, key, expected, seen, view),
	       "key %u holds write %" PRIu64 " at version %" PRIu64 ", not write %" PRIu64
	       " at version %" PRIu64 " (write 0: absent)",
	       key, seen.id, seen.version, expected.id, expected.version);
	model->settled[key] = seen;
	if (seen.id != 0)
		model->highest_version[key] = seen.version;
}

void model_observe(struct model *model, uint32_t key, struct value seen)
{
	observe(model, key, seen, VIEW_RUNNING);
}

static bool prefix_explains(const struct model *model, const struct stream *stream, size_t prefix,
                            const struct value seen[KEYS], enum viewpoint view)
{
	for (const struct unit *unit = stream->units; unit < stream->units + stream->count; unit++)
		for (size_t i = 0; i < unit->count; i++) {
			const uint32_t key = unit->changes[i].key;

			if (!agrees(model, key, value_after(model, stream, prefix, key), seen[key],
			            view))
				return false;
		}
	return true;
}

static void settle_visible(struct model *model, int number, const struct value seen[KEYS],
                           enum viewpoint view)
{
	const struct stream *stream = &model->streams[number];
	size_t prefix = view == VIEW_RUNNING ? 0 : stream->acknowledged;

	while (prefix <= stream->count && !prefix_explains(model, stream, prefix, seen, view))
		prefix++;
	if (!expect(prefix <= stream->count,
	            "the store holds no prefix of stream %d's %zu writes, %zu of them acknowledged",
	            number, stream->count, stream->acknowledged))
		return;
	while (prefix-- > 0)
		model_settle_first(model, number, 0);
	if (view != VIEW_RUNNING)
		model_abandon(model, number);
}

void model_observe_all(struct model *model, const struct value seen[KEYS], enum viewpoint view)
{
	for (int stream = 0; stream < STREAMS; stream++)
		settle_visible(model, stream, seen, view);
	for (uint32_t key = 0; key < KEYS; key++)
		observe(model, key, seen[key], view);
}
