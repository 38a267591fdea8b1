#include "tests/stack/oracle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "tests/sim/verdict.h"
#include "tests/support/seeded.h"

#define NO_DELETE UINT32_MAX

struct absence {
	uint8_t key;
	uint32_t floor;
	uint32_t last; /* the key's last write when the read ended */
	uint32_t handle;
	uint32_t next_id;
};

static struct {
	struct buffer deeds;
	struct buffer absences;
	struct floors last;
	struct floors visible;
	struct floors durable;
} oracle;

static struct deed *deed_of(uint32_t id)
{
	return (struct deed *)buffer_data(&oracle.deeds) + id;
}

static uint32_t next_id(void)
{
	return (uint32_t)(buffer_length(&oracle.deeds) / sizeof(struct deed));
}

static void keep(struct buffer *list, const void *item, size_t bytes)
{
	if (buffer_append(list, item, bytes) != RPKV_OK)
		abort();
}

static void raise_floor(struct floors *floors, uint32_t id)
{
	uint32_t *floor = &floors->of[deed_of(id)->key];

	*floor = id > *floor ? id : *floor;
}

void oracle_reset(void)
{
	buffer_free(&oracle.deeds);
	buffer_free(&oracle.absences);
	memset(&oracle, 0, sizeof(oracle));
	keep(&oracle.deeds, &(struct deed){.deletes = true}, sizeof(struct deed));
}

uint32_t oracle_submit(const struct deed *batch, uint32_t count)
{
	const uint32_t first = next_id();

	for (uint32_t i = 0; i < count; i++) {
		struct deed deed = batch[i];

		deed.batch_start = first;
		deed.batch_size = count;
		deed.previous = oracle.last.of[deed.key];
		deed.ruled_out = deed.late ? "came from a fenced handle" : NULL;
		oracle.last.of[deed.key] = first + i;
		keep(&oracle.deeds, &deed, sizeof(deed));
	}
	return first;
}

void oracle_fill_value(uint32_t id, uint8_t *value)
{
	memcpy(value, &id, sizeof(id));
	seeded_fill(value + sizeof(id), deed_of(id)->length - sizeof(id), id);
}

static void rule_out(uint32_t id, const char *reason)
{
	struct deed *deed = deed_of(id);

	expect(!deed->happened, "write %u took effect, but %s", id, reason);
	if (deed->ruled_out == NULL)
		deed->ruled_out = reason;
}

/* Raises `floors` to the write, its batch, and the appends before it. */
static void imply(uint32_t id, struct floors *floors, bool remember)
{
	for (uint32_t depth = 0; id != 0; id = deed_of(id)->append_before, depth++) {
		const struct deed *deed = deed_of(id);

		for (uint32_t i = deed->batch_start; i < deed->batch_start + deed->batch_size;
		     i++) {
			expect(deed_of(i)->ruled_out == NULL, "write %u %s, but it %s", i,
			       depth == 0 ? "took effect" : "precedes an append that took effect",
			       deed_of(i)->ruled_out);
			deed_of(i)->happened |= remember;
			raise_floor(floors, i);
		}
	}
}

static void note_version(uint32_t id, uint64_t version, bool remember)
{
	struct deed *deed = deed_of(id);
	uint32_t older = deed->previous;

	if (version == 0)
		return;
	expect(deed->version == 0 || deed->version == version,
	       "write %u was applied twice: as version %" PRIu64 " and as %" PRIu64, id,
	       deed->version, version);
	while (older != 0 && deed_of(older)->version == 0)
		older = deed_of(older)->previous;
	expect(deed_of(older)->version < version, "write %u has no higher version than write %u",
	       id, older);
	if (remember)
		deed->version = version;
}

void oracle_answer(uint32_t first, const rpkv_result *result)
{
	for (uint32_t id = first; id < first + deed_of(first)->batch_size; id++) {
		const struct deed *deed = deed_of(id);

		if (result->status == RPKV_UNKNOWN)
			continue;
		if (result->status != RPKV_OK) {
			rule_out(id, "was refused");
			continue;
		}
		imply(id, &oracle.durable, true);
		if (!deed->appends)
			oracle_publish(id);
		if (!deed->deletes)
			note_version(id, result->version, true);
	}
}

uint32_t oracle_last_versioned(uint8_t key, uint64_t *version)
{
	*version = deed_of(oracle.last.of[key])->version;
	return *version != 0 ? oracle.last.of[key] : 0;
}

struct vantage oracle_vantage(uint32_t handle)
{
	return (struct vantage){handle, next_id(), oracle.visible};
}

struct floors oracle_durable(void)
{
	return oracle.durable;
}

void oracle_publish(uint32_t id)
{
	raise_floor(&oracle.visible, id);
}

struct sighting oracle_identify(uint8_t key, const rpkv_result *result)
{
	const struct sighting absent = {.key = key};
	uint32_t id = 0;

	if (result->status == RPKV_NOT_FOUND ||
	    !expect(result->status == RPKV_OK, "key %u: %s", key, rpkv_strerror(result->status)))
		return absent;
	if (result->value_len >= sizeof(id))
		memcpy(&id, result->value, sizeof(id));
	if (!expect(id != 0 && id < next_id() && deed_of(id)->key == key &&
	                    deed_of(id)->length == result->value_len &&
	                    seeded_matches((const uint8_t *)result->value + sizeof(id),
	                                   result->value_len - sizeof(id), id),
	            "key %u has a value that nobody wrote to it", key))
		return absent;
	return (struct sighting){key, id, result->version};
}

/* The oldest that explains the absence. */
static uint32_t find_delete(const struct absence *absence)
{
	uint32_t found = NO_DELETE;

	for (uint32_t id = absence->last; id >= absence->floor; id = deed_of(id)->previous) {
		const struct deed *deed = deed_of(id);

		if (deed->deletes && deed->ruled_out == NULL &&
		    (deed->handle != absence->handle || id < absence->next_id))
			found = id;
		if (id == 0)
			break;
	}
	expect(found != NO_DELETE, "key %u is absent, though write %u must be there", absence->key,
	       absence->floor);
	return found;
}

static void judge(const struct vantage *vantage, const struct sighting *seen, size_t count,
                  bool remember)
{
	struct floors floors = vantage->floors;

	for (size_t i = 0; i < count; i++)
		imply(seen[i].id, &floors, remember);
	for (size_t i = 0; i < count && !verdict_failed(); i++) {
		const uint8_t key = seen[i].key;
		uint32_t id = seen[i].id;

		if (id == 0) {
			const struct absence absence = {key, floors.of[key], oracle.last.of[key],
			                                vantage->handle, vantage->next_id};

			keep(&oracle.absences, &absence, sizeof(absence));
			id = find_delete(&absence);
		} else {
			expect(id >= floors.of[key], "key %u shows write %u, not write %u or later",
			       key, id, floors.of[key]);
			expect(deed_of(id)->handle != vantage->handle || id < vantage->next_id,
			       "a get of key %u saw write %u, which its handle submitted later",
			       key, id);
			note_version(id, seen[i].version, remember);
		}
		if (!verdict_failed())
			raise_floor(&floors, id);
	}
	for (uint8_t key = 0; key < KEYS && remember; key++) {
		raise_floor(&oracle.visible, floors.of[key]);
		raise_floor(&oracle.durable, floors.of[key]);
	}
}

void oracle_judge_read(const struct vantage *vantage, const struct sighting *seen, size_t count)
{
	judge(vantage, seen, count, true);
}

void oracle_judge_recovery(const struct sighting seen[KEYS])
{
	if (verdict_failed())
		return;
	judge(&(struct vantage){0, next_id(), oracle.durable}, seen, (size_t)KEYS, false);
	verdict_explain(", after a loss of power");
}

void oracle_judge_absences(void)
{
	const struct absence *absences = (const struct absence *)buffer_data(&oracle.absences);

	for (size_t i = 0; i < buffer_length(&oracle.absences) / sizeof(*absences); i++)
		find_delete(&absences[i]);
}
