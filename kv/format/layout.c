#include "kv/format/layout.h"

#include <inttypes.h>

#include "kv/base/error.h"
#include "kv/format/record.h"

/* Beside the largest value: the largest key, or the headers and entries of a full batch. */
#define SEGMENT_SLACK (256 * KIB)
#define FEWEST_SEGMENTS 16
#define USUAL_FEWEST_SEGMENTS 128
#define USUAL_MOST_SEGMENTS 8192
#define MOST_LARGEST_VALUES 6 /* in a segment, which then wastes less than a sixth */
#define LIBPMEMOBJ_OVERHEAD (8 * MIB)
#define SPANS_AT_ONCE 512

/* Part of the format: a pool whose segments have another size does not open. */
static uint64_t segment_bytes_in(uint32_t format, uint64_t pool_bytes, uint64_t max_value)
{
	/* The more of the largest values a segment holds, the less of it their last one wastes. */
	const uint64_t values = format < FORMAT_WITH_MIXED_CHARGES
	                                ? 1
	                                : min_u64(pool_bytes / max_value / USUAL_FEWEST_SEGMENTS,
	                                          MOST_LARGEST_VALUES);
	const uint64_t wanted = max_u64(values * max_value, pool_bytes / USUAL_MOST_SEGMENTS);

	return align_up(max_u64(max_value, min_u64(wanted, RPKV_LARGEST_MAX_VALUE)), 64 * KIB) +
	       SEGMENT_SLACK;
}

static int choose_segment(uint32_t format, uint64_t pool_bytes, uint64_t max_value,
                          uint32_t *segment_bytes)
{
	if (pool_bytes < RPKV_MIN_POOL_SIZE || pool_bytes > LARGEST_POOL)
		return fail(RPKV_INVALID,
		            "a pool of %" PRIu64 " bytes is out of range; "
		            "choose a size from 64M to 3T",
		            pool_bytes);
	if (max_value < RPKV_DEFAULT_MAX_VALUE || max_value > RPKV_LARGEST_MAX_VALUE)
		return fail(RPKV_INVALID,
		            "a value limit of %" PRIu64 " bytes is out of range; "
		            "choose from 1M to 64M",
		            max_value);

	const uint64_t bytes = segment_bytes_in(format, pool_bytes, max_value);
	const uint64_t needed = align_up(FEWEST_SEGMENTS * bytes + LIBPMEMOBJ_OVERHEAD, MIB);

	if (pool_bytes < needed)
		return fail(RPKV_INVALID,
		            "values of up to %" PRIu64 " bytes need a pool of at least %" PRIu64
		            "M; raise the size or lower the value limit",
		            max_value, needed / MIB);
	*segment_bytes = (uint32_t)bytes;
	return RPKV_OK;
}

int layout_choose_segment(uint64_t pool_bytes, uint64_t max_value, uint32_t *segment_bytes)
{
	return choose_segment(FORMAT_VERSION, pool_bytes, max_value, segment_bytes);
}

static uint64_t guards_bytes(uint32_t segment_count)
{
	return align_up(segment_count * sizeof(uint64_t), PAGE_BYTES);
}

static uint64_t meta_slots_bytes(uint32_t segment_count)
{
	return align_up((FIRST_DESCRIPTOR_META_SLOT + segment_count) * sizeof(struct meta_slot),
	                PAGE_BYTES);
}

uint64_t layout_root_bytes(uint32_t segment_count)
{
	return 3 * PAGE_BYTES + guards_bytes(segment_count) + meta_slots_bytes(segment_count);
}

uint64_t layout_mirror_bytes(uint32_t segment_count)
{
	return PAGE_BYTES + meta_slots_bytes(segment_count);
}

struct runtime_info *layout_runtime_info(const struct layout *layout)
{
	return (void *)(layout->base + superblock_notice_offset(&layout->super));
}

/*
 * Behind the pool as it was made, each segment lies between two pages of its own. The first has its
 * descriptor and its guard, and the second the descriptor's other copy.
 */
static uint64_t grown_stride(const struct superblock *super)
{
	return super->segment_bytes + 2 * PAGE_BYTES;
}

static uint64_t grown_offset(const struct superblock *super, uint32_t segment)
{
	return super->pool_bytes + (segment - super->segment_count) * grown_stride(super);
}

uint32_t superblock_all_segments(const struct superblock *super)
{
	return super->segment_count +
	       (uint32_t)((superblock_size(super) - super->pool_bytes) / grown_stride(super));
}

uint64_t superblock_largest_size(const struct superblock *super)
{
	return min_u64(grown_offset(super, MAX_SEGMENTS), LARGEST_POOL);
}

uint8_t *layout_at(const struct layout *layout, uint64_t offset)
{
	uint8_t *grown_base =
		offset < layout->super.pool_bytes ? NULL : atomic_load(&layout->grown_base);

	return (grown_base != NULL ? grown_base : layout->base) + offset;
}

uint64_t superblock_guard_offset(const struct superblock *super, uint32_t segment)
{
	return segment >= super->segment_count
	               ? grown_offset(super, segment) + sizeof(struct meta_slot)
	               : super->root_offset + 3 * PAGE_BYTES + segment * sizeof(uint64_t);
}

_Atomic uint64_t *layout_guard(const struct layout *layout, uint32_t segment)
{
	return (_Atomic uint64_t *)layout_at(layout,
	                                     superblock_guard_offset(&layout->super, segment));
}

uint64_t superblock_meta_slot_offset(const struct superblock *super, uint32_t meta_slot,
                                     unsigned copy)
{
	if (meta_slot >= FIRST_DESCRIPTOR_META_SLOT + super->segment_count)
		return grown_offset(super, meta_slot - FIRST_DESCRIPTOR_META_SLOT) +
		       copy * (PAGE_BYTES + super->segment_bytes);

	const uint64_t first =
		copy == 0 ? super->root_offset + 3 * PAGE_BYTES + guards_bytes(super->segment_count)
			  : super->mirror_offset + PAGE_BYTES;

	return first + meta_slot * sizeof(struct meta_slot);
}

static struct meta_slot *meta_slot_at(const struct layout *layout, uint32_t meta_slot,
                                      unsigned copy)
{
	return (struct meta_slot *)layout_at(
		layout, superblock_meta_slot_offset(&layout->super, meta_slot, copy));
}

static struct meta_slot meta_slot_of(const struct layout *layout, uint32_t meta_slot,
                                     const void *payload)
{
	struct meta_slot made;

	memcpy(made.payload, payload, META_SLOT_PAYLOAD);
	made.check =
		seeded_checksum_of(payload, META_SLOT_PAYLOAD, layout->super.hash_seed + meta_slot);
	return made;
}

static int store_durably(const struct layout *layout, void *target, const void *source,
                         size_t length)
{
	const struct span span = {target, length, true};

	memcpy(target, source, length);
	return layout->platform.persist(layout->platform.context, &span, 1);
}

int meta_slot_write(const struct layout *layout, uint32_t meta_slot, const void *payload)
{
	const struct meta_slot made = meta_slot_of(layout, meta_slot, payload);
	/*
	 * One copy after the other, so that a crash tears at most one. Both, so that later damage
	 * to either is not taken for a torn write that falls back to an older state.
	 */
	const int error =
		store_durably(layout, meta_slot_at(layout, meta_slot, 0), &made, sizeof(made));

	return error != 0 ? error
	                  : store_durably(layout, meta_slot_at(layout, meta_slot, 1), &made,
	                                  sizeof(made));
}

static bool copy_is_valid(const struct layout *layout, uint32_t meta_slot, unsigned copy)
{
	const struct meta_slot *stored = meta_slot_at(layout, meta_slot, copy);

	return stored->check == meta_slot_of(layout, meta_slot, stored->payload).check;
}

enum meta_slot_health meta_slot_read(const struct layout *layout, uint32_t meta_slot, void *payload)
{
	const unsigned copy = copy_is_valid(layout, meta_slot, 0) ? 0 : 1;

	if (copy == 1 && !copy_is_valid(layout, meta_slot, 1))
		return META_SLOT_LOST;
	memcpy(payload, meta_slot_at(layout, meta_slot, copy)->payload, META_SLOT_PAYLOAD);
	return memcmp(meta_slot_at(layout, meta_slot, 0), meta_slot_at(layout, meta_slot, 1),
	              sizeof(struct meta_slot)) == 0
	               ? META_SLOT_WHOLE
	               : META_SLOT_UNEVEN;
}

int meta_slot_even_out(const struct layout *layout, uint32_t meta_slot)
{
	const unsigned good = copy_is_valid(layout, meta_slot, 0) ? 0 : 1;

	return store_durably(layout, meta_slot_at(layout, meta_slot, 1 - good),
	                     meta_slot_at(layout, meta_slot, good), sizeof(struct meta_slot));
}

static int persist_descriptors(const struct layout *layout, uint32_t first, uint32_t end)
{
	struct span spans[SPANS_AT_ONCE];
	size_t count = 0;
	int error = 0;

	for (uint32_t segment = first; segment < end && error == 0; segment++) {
		for (unsigned copy = 0; copy < 2; copy++)
			spans[count++] = (struct span){
				meta_slot_at(layout, FIRST_DESCRIPTOR_META_SLOT + segment, copy),
				sizeof(struct meta_slot), true};
		if (count == SPANS_AT_ONCE || segment + 1 == end) {
			error = layout->platform.persist(layout->platform.context, spans, count);
			count = 0;
		}
	}
	return error;
}

int layout_format_segments(const struct layout *layout, uint32_t first, uint32_t end)
{
	const struct descriptor free_segment = {.state = SEGMENT_FREE};

	for (uint32_t segment = first; segment < end; segment++) {
		const uint32_t meta_slot = FIRST_DESCRIPTOR_META_SLOT + segment;

		*meta_slot_at(layout, meta_slot, 0) = *meta_slot_at(layout, meta_slot, 1) =
			meta_slot_of(layout, meta_slot, &free_segment);
		atomic_store(layout_guard(layout, segment), 0);
	}
	return persist_descriptors(layout, first, end);
}

int layout_clear(const struct layout *layout)
{
	const struct pool_state state = {.stamp_ceiling = 1};
	const int error =
		layout_format_segments(layout, 0, superblock_all_segments(&layout->super));

	return error != 0 ? error : meta_slot_write(layout, POOL_STATE_META_SLOT, &state);
}

static uint64_t superblock_checksum(const struct superblock *super)
{
	return checksum_of(super, offsetof(struct superblock, checksum));
}

/* In the order in which an open looks for them. */
static uint8_t *superblock_copy(const struct layout *layout, unsigned copy)
{
	return layout->base + (copy < 2 ? layout->super.root_offset + copy * PAGE_BYTES
	                                : layout->super.mirror_offset);
}

int layout_write_superblock(const struct layout *layout, const struct superblock *super)
{
	struct superblock sealed = *super;
	int error = 0;

	sealed.checksum = superblock_checksum(&sealed);
	/* One copy after the other, so that a crash tears at most one. */
	for (unsigned copy = 0; copy < 3 && error == 0; copy++)
		if (memcmp(superblock_copy(layout, copy), &sealed, sizeof(sealed)) != 0)
			error = store_durably(layout, superblock_copy(layout, copy), &sealed,
			                      sizeof(sealed));
	return error;
}

int layout_settle(const struct layout *layout)
{
	const struct superblock *super = &layout->super;
	const struct span both[] = {
		{superblock_copy(layout, 0), layout_root_bytes(super->segment_count), true},
		{superblock_copy(layout, 2), layout_mirror_bytes(super->segment_count), true}};
	int error = layout->platform.persist(layout->platform.context, both, COUNT_OF(both));

	if (error == 0)
		error = persist_descriptors(layout, super->segment_count,
		                            superblock_all_segments(super));
	return error != 0 ? error : layout_write_superblock(layout, super);
}

int layout_format(struct layout *layout, bool incomplete)
{
	const struct platform *platform = &layout->platform;
	struct superblock *super = &layout->super;
	const uint64_t id[] = {platform->random(platform->context),
	                       platform->random(platform->context)};
	const struct pool_state state = {.stamp_ceiling = 1, .incomplete = incomplete};
	const struct descriptor free_segment = {.state = SEGMENT_FREE};
	uint8_t *root = layout->base + super->root_offset;
	uint8_t *mirror = layout->base + super->mirror_offset;
	const struct span both[] = {{root, layout_root_bytes(super->segment_count), true},
	                            {mirror, layout_mirror_bytes(super->segment_count), true}};

	super->magic = SUPERBLOCK_MAGIC;
	super->format = FORMAT_VERSION;
	memcpy(super->pool_id, id, sizeof(id));
	super->hash_seed = platform->random(platform->context);
	super->checksum = superblock_checksum(super);

	memset(root, 0, both[0].length);
	memset(mirror, 0, both[1].length);
	for (uint32_t meta_slot = 0; meta_slot < FIRST_DESCRIPTOR_META_SLOT + super->segment_count;
	     meta_slot++)
		*meta_slot_at(layout, meta_slot, 0) = *meta_slot_at(layout, meta_slot, 1) =
			meta_slot_of(layout, meta_slot,
		                     meta_slot == POOL_STATE_META_SLOT ? (const void *)&state
		                                                       : &free_segment);

	/* The superblock comes last, so that a half-made pool is no pool. */
	const struct superblock copies[] = {*super, *super};
	int error = platform->persist(platform->context, both, COUNT_OF(both));

	if (error == 0)
		error = store_durably(layout, mirror, super, sizeof(*super));
	return error != 0 ? error : store_durably(layout, root, copies, sizeof(copies));
}

static bool geometry_is_sound(const struct superblock *super)
{
	uint32_t expected_bytes = 0;
	uint64_t segments = 0;

	if (choose_segment(superblock_first_format(super), super->pool_bytes, super->max_value,
	                   &expected_bytes) != RPKV_OK ||
	    super->segment_bytes != expected_bytes || super->extent_count > MAX_EXTENTS ||
	    super->segment_count < FEWEST_SEGMENTS || super->segment_count > MAX_SEGMENTS ||
	    super->root_offset % PAGE_BYTES != 0 || super->mirror_offset % PAGE_BYTES != 0 ||
	    super->mirror_offset > super->pool_bytes - layout_mirror_bytes(super->segment_count) ||
	    super->root_offset > super->pool_bytes - layout_root_bytes(super->segment_count) ||
	    super->first_format >= super->format ||
	    super->grown_bytes > superblock_largest_size(super))
		return false;
	for (uint32_t i = 0; i < super->extent_count; i++) {
		const struct extent *extent = &super->extents[i];

		if (extent->offset % PAGE_BYTES != 0 || extent->offset > super->pool_bytes ||
		    (uint64_t)extent->segments * super->segment_bytes >
		            super->pool_bytes - extent->offset)
			return false;
		segments += extent->segments;
	}
	return segments == super->segment_count;
}

int superblock_check(const struct superblock *super)
{
	if (super->magic != SUPERBLOCK_MAGIC || super->checksum != superblock_checksum(super))
		return RPKV_NOT_FOUND;
	if (super->format < OLDEST_FORMAT || super->format > FORMAT_VERSION)
		return fail(RPKV_UNSUPPORTED,
		            "the pool has format %" PRIu32 ", and rpkv " RPKV_VERSION
		            " reads formats up to %d; use a newer rpkv",
		            super->format, FORMAT_VERSION);
	return geometry_is_sound(super) ? RPKV_OK : RPKV_NOT_FOUND;
}

struct superblock superblock_in_format(const struct superblock *super, uint32_t format)
{
	struct superblock copy = *super;

	copy.format = format;
	copy.first_format = 0;
	if (segment_bytes_in(format, copy.pool_bytes, copy.max_value) < copy.segment_bytes)
		copy.max_value = copy.segment_bytes - (uint32_t)SEGMENT_SLACK;
	copy.checksum = superblock_checksum(&copy);
	return copy;
}

struct superblock superblock_upgraded(const struct superblock *super)
{
	struct superblock copy = *super;

	if (super->format != FORMAT_VERSION)
		copy.first_format = superblock_first_format(super);
	copy.format = FORMAT_VERSION;
	return copy;
}

uint64_t superblock_segment_offset(const struct superblock *super, uint32_t segment)
{
	const struct extent *extent = super->extents;

	if (segment >= super->segment_count)
		return grown_offset(super, segment) + PAGE_BYTES;
	for (; segment >= extent->segments; extent++)
		segment -= extent->segments;
	return extent->offset + (uint64_t)segment * super->segment_bytes;
}
