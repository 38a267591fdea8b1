/* A superblock whose checksum fits. One that passes names nothing outside the pool. */
#include "kv/format/layout.h"
#include "kv/format/record.h"
#include "tests/fuzz/fuzz.h"

#define FIELD_BYTES offsetof(struct superblock, reserved)

const unsigned fuzz_usual_runs = 20000;

static void require_inside(const struct superblock *super, uint64_t offset, uint64_t length)
{
	require(offset <= super->pool_bytes && length <= super->pool_bytes - offset);
}

void fuzz_one(struct input input)
{
	struct superblock super = {0};

	input_take(&input, &super, FIELD_BYTES);
	input_take(&input, super.extents, sizeof(super.extents));
	super.checksum = checksum_of(&super, offsetof(struct superblock, checksum));
	if (superblock_check(&super) != RPKV_OK)
		return;

	const uint32_t count = super.segment_count;

	require_inside(&super, super.root_offset, layout_root_bytes(count));
	require_inside(&super, super.mirror_offset, layout_mirror_bytes(count));
	for (uint32_t i = 0; i < count; i += 1 + count / 64)
		require_inside(&super, superblock_segment_offset(&super, i), super.segment_bytes);
	require_inside(&super, superblock_segment_offset(&super, count - 1), super.segment_bytes);
}

void fuzz_make_seeds(void)
{
	struct superblock super = {.magic = SUPERBLOCK_MAGIC,
	                           .format = FORMAT_VERSION,
	                           .extent_count = 2,
	                           .pool_bytes = RPKV_MIN_POOL_SIZE,
	                           .root_offset = 4 * MIB,
	                           .mirror_offset = 60 * MIB,
	                           .max_value = RPKV_DEFAULT_MAX_VALUE,
	                           .segment_count = 20,
	                           .extents = {{8 * MIB, 10, 0}, {32 * MIB, 10, 0}}};
	uint8_t seed[FIELD_BYTES + 2 * sizeof(struct extent)];

	require(layout_choose_segment(super.pool_bytes, super.max_value, &super.segment_bytes) ==
	        RPKV_OK);
	memcpy(seed, &super, FIELD_BYTES);
	memcpy(seed + FIELD_BYTES, super.extents, sizeof(seed) - FIELD_BYTES);
	seed_bytes(seed, sizeof(seed));
}
