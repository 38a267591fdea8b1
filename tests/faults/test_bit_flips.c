/* One flipped bit anywhere in a well-used pool gives right values, RPKV_CORRUPT, or no opening. */
#include <fcntl.h>
#include <inttypes.h>
#include <libpmemobj.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/format/record.h"
#include "kv/pool/pool.h"
#include "tests/faults/checks.h"
#include "tests/support/need_tmpfs.h"
#include "tests/support/seeded.h"

#define FLIPS 1000
#define KEYS 400
#define WRITES 3000
#define LARGEST_VALUE (128 * KIB)
#define HANG_SECONDS 60

struct expected {
	uint64_t version; /* of the last write, also if that was a delete */
	uint64_t seed;
	size_t length;
	bool present;
};

/* A record and its index entry, as offsets in the file. */
struct place {
	uint64_t entry;
	uint64_t record;
	uint32_t size;
};

struct places {
	struct place at[4 * WRITES];
	size_t count;
};

enum target {
	ANYWHERE,
	POOL_HEADER,
	HEAP,
	SUPERBLOCK,
	GUARD,
	META_SLOT,
	CURRENT_ENTRY,
	CURRENT_HEADER,
	CURRENT_KEY,
	CURRENT_BODY,
	OLD_ENTRY,
	OLD_HEADER,
	TARGETS,
};

enum outcome {
	HARMLESS,
	REPORTED,
	REFUSED,
	OUTCOMES
};

static struct scratch scratch;
static struct expected model[KEYS];
static struct superblock super;
static struct places current;
static struct places old;
static uint64_t random_state = 1;
static struct {
	enum target target;
	uint64_t offset;
	uint8_t mask; /* 0 while no bit is flipped */
} flip;

static uint64_t below(uint64_t limit)
{
	return seeded_next(&random_state) % limit;
}

static void write_something(rpkv *db, bool may_be_large)
{
	static uint8_t values[3][LARGEST_VALUE];
	const size_t count = below(4) == 0 ? COUNT_OF(values) : 1;
	const uint64_t first = below(KEYS);
	rpkv_change changes[COUNT_OF(values)];
	uint64_t keys[COUNT_OF(values)];
	uint64_t version = 0;

	for (size_t i = 0; i < count; i++) {
		struct expected *key = &model[keys[i] = (first + i * 7) % KEYS];

		key->present = !key->present || below(5) != 0;
		key->seed = seeded_next(&random_state);
		key->length = below(may_be_large && below(2) == 0 ? LARGEST_VALUE : 400);
		changes[i] = (rpkv_change){
			.kind = RPKV_DELETE, .key = &keys[i], .key_len = sizeof(keys[i])};
		if (!key->present)
			continue;
		seeded_fill(values[i], key->length, key->seed);
		changes[i].kind = RPKV_PUT;
		changes[i].value = values[i];
		changes[i].value_len = key->length;
		changes[i].ttl_ms = below(8) == 0 ? UINT64_C(1) << 36 : 0;
	}
	expect_ok(rpkv_write(db, changes, count, &version));
	for (size_t i = 0; i < count; i++)
		model[keys[i]].version = version;
}

/* Until the log has gone round. Most values end up small, since every flip reads them all. */
static void fill_pool(void)
{
	rpkv_store_stats stats;
	rpkv *db = NULL;

	expect_ok(rpkv_open(scratch.pool, NULL, &db));
	for (unsigned write = 0; write < WRITES; write++)
		write_something(db, write < WRITES - 2 * KEYS);
	expect_ok(rpkv_stats(db, &stats, sizeof(stats)));
	assert_true(stats.cleaned_segments > 0);
	rpkv_close(db);
}

static void survey_segment(const struct layout *layout, uint32_t segment)
{
	const uint64_t start = superblock_segment_offset(&super, segment);
	struct descriptor descriptor;

	assert_int_equal(meta_slot_read(layout, FIRST_DESCRIPTOR_META_SLOT + segment, &descriptor),
	                 META_SLOT_WHOLE);
	for (uint32_t i = 0; descriptor.state != SEGMENT_FREE && i < descriptor.count; i++) {
		const uint64_t offset =
			start + super.segment_bytes - (i + 1) * sizeof(struct entry);
		const struct entry *entry = (const struct entry *)(layout->base + offset);
		const uint8_t *record = layout->base + start + entry->offset;
		const uint64_t key =
			load_u64(record + record_key_offset((const struct record *)record));

		assert_true(key < KEYS);

		struct places *places =
			(entry->stamp & STAMP_SEQUENCE) == model[key].version ? &current : &old;

		places->at[places->count++] =
			(struct place){offset, start + entry->offset, entry->size};
	}
}

static void survey_pool(void)
{
	struct pool pool;

	expect_ok(pool_open(scratch.pool, POOL_WRITE, 0, &pool));
	super = pool.layout.super;
	for (uint32_t segment = 0; segment < super.segment_count; segment++)
		survey_segment(&pool.layout, segment);
	pool_close(&pool);
	assert_true(current.count > KEYS / 2 && old.count > current.count);
}

static uint64_t choose_offset(enum target target)
{
	const struct places *places = target >= OLD_ENTRY ? &old : &current;
	const struct place place = places->at[below(places->count)];
	const uint64_t superblocks[] = {super.root_offset, super.root_offset + PAGE_BYTES,
	                                super.mirror_offset};
	const uint32_t meta_slot =
		(uint32_t)below(FIRST_DESCRIPTOR_META_SLOT + super.segment_count);

	switch (target) {
	case POOL_HEADER:
		return below(2 * PAGE_BYTES);
	case HEAP:
		return below(super.extents[0].offset);
	case SUPERBLOCK:
		return superblocks[below(COUNT_OF(superblocks))] +
		       below(offsetof(struct superblock, extents[1]));
	case GUARD:
		return super.root_offset + 3 * PAGE_BYTES +
		       below(super.segment_count * sizeof(uint64_t));
	case META_SLOT:
		return superblock_meta_slot_offset(&super, meta_slot, (unsigned)below(2)) +
		       below(sizeof(struct meta_slot));
	case CURRENT_ENTRY:
	case OLD_ENTRY:
		return place.entry + below(sizeof(struct entry));
	case CURRENT_HEADER:
	case OLD_HEADER:
		return place.record + below(sizeof(struct record));
	case CURRENT_KEY: /* or the expiry in front of it */
		return place.record + sizeof(struct record) + below(sizeof(uint64_t));
	case CURRENT_BODY:
		return place.record + below(place.size);
	default:
		return below(super.pool_bytes);
	}
}

static void expect_right(uint64_t key, const rpkv_item *item)
{
	expect_status(item->status, model[key].present ? RPKV_OK : RPKV_NOT_FOUND);
	if (item->status != RPKV_OK)
		return;
	assert_int_equal(item->version, model[key].version);
	assert_int_equal(item->value_len, model[key].length);
	assert_true(seeded_matches(item->value, item->value_len, model[key].seed));
}

/* Each returns how many keys were reported as damaged. */
static unsigned read_keys(rpkv *db)
{
	unsigned damaged = 0;

	for (uint64_t key = 0; key < KEYS; key++) {
		rpkv_item item = {.key = &key, .key_len = sizeof(key)};

		expect_ok(rpkv_read(db, &item, 1));
		if (item.status == RPKV_CORRUPT)
			damaged++;
		else
			expect_right(key, &item);
	}
	return damaged;
}

static unsigned walk_keys(rpkv *db)
{
	bool met[KEYS] = {false};
	unsigned damaged = 0;
	unsigned missing = 0;
	rpkv_cursor *cursor = NULL;
	rpkv_item item;

	expect_ok(rpkv_cursor_open(db, NULL, 0, 0, &cursor));
	for (int status; (status = rpkv_cursor_next(cursor, &item)) != RPKV_NOT_FOUND;) {
		if (status == RPKV_CORRUPT) {
			damaged++;
			continue;
		}
		expect_ok(status);
		assert_int_equal(item.key_len, sizeof(uint64_t));

		const uint64_t key = load_u64(item.key);

		assert_true(key < KEYS && !met[key]);
		met[key] = true;
		expect_right(key, &item);
	}
	rpkv_cursor_close(cursor);
	for (size_t key = 0; key < KEYS; key++)
		missing += model[key].present && !met[key];
	assert_true(missing <= damaged);
	return damaged;
}

static enum outcome examine_pool(void)
{
	rpkv *db = NULL;
	const int status = rpkv_open(scratch.pool, NULL, &db);

	if (status == RPKV_CORRUPT)
		return REFUSED;
	expect_ok(status);

	const unsigned unread = read_keys(db);
	const unsigned unwalked = walk_keys(db);

	rpkv_close(db);
	/* The damage does not spread. */
	assert_true(unread <= 1 && unwalked <= 1);
	return unread + unwalked > 0 ? REPORTED : HARMLESS;
}

static void no_flip_gives_a_wrong_answer(void **state)
{
	const char *asked = getenv("FLIPS");
	const uint64_t flips = asked != NULL ? strtoull(asked, NULL, 10) : FLIPS;
	unsigned outcomes[OUTCOMES] = {0};
	int privately = 1;

	(void)state;
	need_tmpfs(&scratch);
	fill_pool();
	survey_pool();
	/* What an opening repairs then stays out of the file, so flipping back restores it all. */
	assert_int_equal(pmemobj_ctl_set(NULL, "copy_on_write.at_open", &privately), 0);

	const int fd = open(scratch.pool, O_RDWR | O_CLOEXEC);
	uint8_t *file = mmap(NULL, super.pool_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	assert_true(file != MAP_FAILED);
	close(fd);

	const uint64_t pristine = checksum_of(file, super.pool_bytes);

	assert_int_equal(examine_pool(), HARMLESS);
	for (uint64_t i = 0; i < flips; i++) {
		alarm(HANG_SECONDS);
		flip.target = (enum target)(i % TARGETS);
		flip.offset = choose_offset(flip.target);
		flip.mask = (uint8_t)(1U << below(8));
		file[flip.offset] ^= flip.mask;
		outcomes[examine_pool()]++;
		file[flip.offset] ^= flip.mask;
	}
	flip.mask = 0;
	assert_int_equal(checksum_of(file, super.pool_bytes), pristine);
	munmap(file, super.pool_bytes);
	print_message("# %u flips were harmless, %u gave RPKV_CORRUPT for a key, %u for the pool\n",
	              outcomes[HARMLESS], outcomes[REPORTED], outcomes[REFUSED]);
	assert_true(outcomes[HARMLESS] > 0 && outcomes[REPORTED] > 0 && outcomes[REFUSED] > 0);
}

static int clean_up(void **state)
{
	(void)state;
	if (flip.mask != 0)
		print_message("# target %d: bit %#x of byte %" PRIu64 "\n", flip.target, flip.mask,
		              flip.offset);
	scratch_remove(&scratch);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(no_flip_gives_a_wrong_answer, clean_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
