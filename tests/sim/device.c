#include "tests/sim/device.h"

#include "kv/format/record.h"
#include "tests/support/seeded.h"

static size_t offset_of(const struct device *device, const void *address)
{
	return (size_t)((const uint8_t *)address - device->visible);
}

static int write_words(void *context, void *target, const void *source, size_t length)
{
	struct device *device = context;

	memcpy(target, source, length);
	memset(&device->written[offset_of(device, target) / WORD_BYTES], true, length / WORD_BYTES);
	return 0;
}

/* No further than the span's own words, so that nothing is durable by luck of sharing a line. */
static void make_durable(struct device *device, size_t start, size_t length, bool cached)
{
	for (size_t word = start / WORD_BYTES; word * WORD_BYTES < start + length; word++) {
		if (cached || device->written[word])
			memcpy(device->durable + word * WORD_BYTES,
			       device->visible + word * WORD_BYTES, WORD_BYTES);
		device->written[word] = false;
	}
}

static enum sabotage sabotage_that_drops(size_t start, bool cached)
{
	if (start >= SMALL_LOG_START)
		return cached ? SABOTAGE_STORED_RECORDS : SABOTAGE_WRITTEN_RECORDS;
	return start % PAGE_BYTES == 0 ? SABOTAGE_POOL_STATE : SABOTAGE_DESCRIPTORS;
}

static int persist(void *context, const struct span *spans, size_t count)
{
	struct device *device = context;

	if (device->before_persist != NULL)
		device->before_persist(device->observer);
	for (size_t i = 0; i < count; i++) {
		const size_t start = offset_of(device, spans[i].address);

		if (device->sabotage != sabotage_that_drops(start, spans[i].cached))
			make_durable(device, start, spans[i].length, spans[i].cached);
	}
	return 0;
}

static int prepare(void *context, void *address, size_t length, bool unused)
{
	struct device *device = context;

	if (unused) {
		memset(address, 0, length);
		make_durable(device, offset_of(device, address), length, true);
	}
	return 0;
}

static bool is_client_locked(void *context, const void *address, size_t length)
{
	const struct device *device = context;

	return device->held != NULL &&
	       offset_of(device, device->held) - offset_of(device, address) < length;
}

static uint64_t wall_ms(void *context)
{
	return ((struct device *)context)->clock_ms;
}

static uint64_t random_word(void *context)
{
	return seeded_next(&((struct device *)context)->random) | 1;
}

static int begin_growth(void *context, uint64_t first_bytes, uint64_t bytes, uint8_t **base)
{
	(void)first_bytes;
	(void)bytes;
	*base = ((struct device *)context)->visible;
	return RPKV_OK;
}

/* New space may hold anything. */
static int allocate(void *context, uint64_t offset, uint64_t length)
{
	struct device *device = context;

	seeded_fill(device->visible + offset, length, device->random);
	make_durable(device, offset, length, true);
	return 0;
}

static int end_growth(void *context, uint64_t bytes)
{
	(void)bytes;
	return persist(context, NULL, 0);
}

struct platform device_platform(struct device *device)
{
	return (struct platform){.context = device,
	                         .write = write_words,
	                         .persist = persist,
	                         .prepare = prepare,
	                         .is_client_locked = is_client_locked,
	                         .wall_ms = wall_ms,
	                         .steady_ms = wall_ms,
	                         .random = random_word,
	                         .begin_growth = begin_growth,
	                         .allocate = allocate,
	                         .end_growth = end_growth,
	                         .persists_slowly = device->atom_bytes == SECTOR_BYTES};
}

void device_flush(struct device *device, const uint8_t *address, size_t length)
{
	if (device->sabotage != SABOTAGE_CLIENT_FLUSHES)
		make_durable(device, offset_of(device, address), length, true);
}

static bool differs(const struct device *device, size_t offset, size_t length)
{
	return memcmp(device->visible + offset, device->durable + offset, length) != 0;
}

/* The offsets of the atoms that are not durable, valid until the next call. */
static const uint32_t *list_unflushed(const struct device *device, size_t *count)
{
	static uint32_t offsets[SMALL_POOL_BYTES / WORD_BYTES];

	*count = 0;
	for (size_t sector = 0; sector < SMALL_POOL_BYTES; sector += SECTOR_BYTES) {
		if (!differs(device, sector, SECTOR_BYTES))
			continue;
		for (size_t at = sector; at < sector + SECTOR_BYTES; at += device->atom_bytes)
			if (differs(device, at, device->atom_bytes))
				offsets[(*count)++] = (uint32_t)at;
	}
	return offsets;
}

void device_evict(struct device *device)
{
	size_t count;
	const uint32_t *offsets = list_unflushed(device, &count);

	for (size_t i = 0; i < count; i++)
		if (seeded_next(&device->random) % 2 == 0)
			make_durable(device, offsets[i], device->atom_bytes, true);
}

static bool survives(enum crash crash, uint64_t seed, size_t offset, bool singled_out)
{
	uint64_t place = seed + (crash == CRASH_KEEPS_LINES ? offset / CACHE_LINE : offset);

	switch (crash) {
	case CRASH_KEEPS_ALL:
		return true;
	case CRASH_KEEPS_HALF:
	case CRASH_KEEPS_LINES:
		return seeded_next(&place) % 2 == 0;
	case CRASH_KEEPS_MOST:
		return seeded_next(&place) % 16 != 0;
	case CRASH_KEEPS_ALL_BUT_ONE:
		return !singled_out;
	default:
		return false;
	}
}

uint64_t device_crash(const struct device *device, enum crash crash, uint64_t seed,
                      struct device *after)
{
	size_t count;
	const uint32_t *offsets = list_unflushed(device, &count);
	const bool keeps_caches = crash == CRASH_OF_PROCESS && count > 0;

	memcpy(after->durable, device->durable, SMALL_POOL_BYTES);
	for (size_t i = 0; i < count; i++)
		if (survives(crash, seed, offsets[i], i == seed % count))
			memcpy(after->durable + offsets[i], device->visible + offsets[i],
			       device->atom_bytes);
	memcpy(after->visible, keeps_caches ? device->visible : after->durable, SMALL_POOL_BYTES);
	memset(after->written, false, sizeof(after->written));
	after->atom_bytes = device->atom_bytes;
	after->sabotage = device->sabotage;
	after->random = seed;
	after->clock_ms = device->clock_ms;
	after->held = NULL;
	after->before_persist = NULL;
	return checksum_of(after->durable, SMALL_POOL_BYTES) +
	       (keeps_caches ? checksum_of(after->visible, SMALL_POOL_BYTES) : 0);
}
