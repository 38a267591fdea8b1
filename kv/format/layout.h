/* Where things are in a mapped pool, and the metadata slots that hold its changing state. */
#ifndef KV_FORMAT_LAYOUT_H
#define KV_FORMAT_LAYOUT_H

#include <stdatomic.h>

#include "kv/base/rpkv_base.h"
#include "kv/format/format.h"
#include "kv/format/platform.h"

#define LARGEST_POOL (3 * KIB * GIB)
#define POOL_STATE_META_SLOT 0
#define FIRST_DESCRIPTOR_META_SLOT 1

/* A pool as the engine sees it. */
struct layout {
	uint8_t *base;               /* the file's first byte */
	uint8_t *_Atomic grown_base; /* the same, in a mapping that covers all growth; or NULL */
	struct superblock super;     /* as it was when the pool was opened */
	struct platform platform;
};

/* Checks the sizes that a user asked for, and chooses the size of a segment. */
int layout_choose_segment(uint64_t pool_bytes, uint64_t max_value, uint32_t *segment_bytes);

uint64_t layout_root_bytes(uint32_t segment_count);
uint64_t layout_mirror_bytes(uint32_t segment_count);

/* Gives the pool its identity and empty metadata slots. Returns 0 or an errno value. */
int layout_format(struct layout *layout, bool incomplete);

/* RPKV_NOT_FOUND if these bytes are no superblock; RPKV_UNSUPPORTED for a newer format. */
int superblock_check(const struct superblock *super);

/* The same geometry in an older format, with the value limit that gives it that geometry there. */
struct superblock superblock_in_format(const struct superblock *super, uint32_t format);

struct superblock superblock_upgraded(const struct superblock *super);

/* The format whose rules for segments and charges the pool follows. */
static inline uint32_t superblock_first_format(const struct superblock *super)
{
	return super->first_format != 0 ? super->first_format : super->format;
}

static inline uint64_t superblock_size(const struct superblock *super)
{
	return max_u64(super->pool_bytes, super->grown_bytes);
}

uint64_t superblock_largest_size(const struct superblock *super);

/* With those that growth has added. */
uint32_t superblock_all_segments(const struct superblock *super);

/* Replaces all three copies, atomically and durably. Returns 0 or an errno value. */
int layout_write_superblock(const struct layout *layout, const struct superblock *super);

/* Gives these segments the descriptors of free ones. Returns 0 or an errno value. */
int layout_format_segments(const struct layout *layout, uint32_t first, uint32_t end);

/* Makes every segment free, and the state that of a new pool. Returns 0 or an errno value. */
int layout_clear(const struct layout *layout);

uint8_t *layout_at(const struct layout *layout, uint64_t offset);

uint64_t superblock_guard_offset(const struct superblock *super, uint32_t segment);
uint64_t superblock_segment_offset(const struct superblock *super, uint32_t segment);
uint64_t superblock_meta_slot_offset(const struct superblock *super, uint32_t meta_slot,
                                     unsigned copy);

static inline uint64_t superblock_notice_offset(const struct superblock *super)
{
	return super->root_offset + 2 * PAGE_BYTES;
}

struct runtime_info *layout_runtime_info(const struct layout *layout);

/* Holds the nonce of the segment's client lease for as long as the client may write. */
_Atomic uint64_t *layout_guard(const struct layout *layout, uint32_t segment);

/* Replaces a metadata slot, atomically and durably. Returns 0 or an errno value. */
int meta_slot_write(const struct layout *layout, uint32_t meta_slot, const void *payload);

enum meta_slot_health {
	META_SLOT_WHOLE,
	META_SLOT_UNEVEN, /* the copies differ; even them out before relying on the payload */
	META_SLOT_LOST,
};

enum meta_slot_health meta_slot_read(const struct layout *layout, uint32_t meta_slot,
                                     void *payload);
int meta_slot_even_out(const struct layout *layout, uint32_t meta_slot);

/*
 * For recovery. A process that crashed may have left a good copy of a metadata slot or of the
 * superblock in the caches alone, and the superblock's other copies old or torn.
 */
int layout_settle(const struct layout *layout);

#endif
