/* What a pool holds, byte for byte. docs/format.md explains it. */
#ifndef KV_FORMAT_FORMAT_H
#define KV_FORMAT_FORMAT_H

#include "kv/base/bytes.h"

/* New pools get the newest format, and an older pool keeps its own. */
#define FORMAT_VERSION 2
#define OLDEST_FORMAT 1
/* From this one on, recovery takes open leases in the order of their nonces. */
#define FORMAT_WITH_LEASE_CHAINS 2
/* From this one on, segments grow with the pool, and records are charged for any mix of sizes. */
#define FORMAT_WITH_MIXED_CHARGES 2
#define SUPERBLOCK_MAGIC UINT64_C(0x4c4f4f50766b7072) /* "rpkvPOOL" */
#define PAGE_BYTES UINT64_C(4096)
#define MAX_EXTENTS 240
#define MAX_SEGMENTS 65536

/* One libpmemobj object, cut into segments. */
struct extent {
	uint64_t offset; /* in the file */
	uint32_t segments;
	uint32_t heap_check; /* of libpmemobj's metadata in front of it */
};

/* All zero in a pool that belongs to no group. */
struct membership {
	uint64_t incarnation;      /* random, and new whenever the pool is emptied */
	uint64_t promised_epoch;   /* it takes nothing from a primary of a lower one */
	uint32_t longest_lease_ms; /* that it may have granted, and so outwaits after a restart */
	uint32_t is_filling;       /* its records are an unfinished copy, and count for nothing */
};

/*
 * In three copies, which are replaced one after the other; the first valid one counts. Magic,
 * format and checksum keep their places in every format. The geometry is that of the pool as it was
 * made.
 */
struct superblock {
	uint64_t magic;
	uint32_t format;
	uint32_t extent_count;
	uint8_t pool_id[16];
	uint64_t hash_seed;
	uint64_t pool_bytes;
	uint64_t root_offset; /* of the first copy, in the file */
	uint64_t heap_check;  /* of libpmemobj's metadata in front of the root */
	/* Of the third superblock and the metadata slots' second copies, far from the root. */
	uint64_t mirror_offset;
	uint32_t max_value;
	uint32_t segment_bytes;
	uint32_t segment_count;
	uint32_t
		first_format; /* of an upgraded pool, whose geometry and charges it keeps; else 0 */
	uint64_t grown_bytes; /* the size that the pool has grown to; or 0 */
	uint64_t history_bytes; /* of changes to keep for followers; 0: none */
	struct membership membership;
	uint8_t reserved[120];
	struct extent extents[MAX_EXTENTS];
	uint64_t checksum;
};

/* Follows the superblocks. For other processes to read; it means nothing after a crash. */
struct runtime_info {
	uint64_t epoch; /* changes whenever an engine opens or closes the pool */
	char server_address[504];
	/* A busy server raises it, and so can tell the file from an older copy. */
	uint64_t heartbeat;
};

/* Every stored value that changes is a metadata slot, kept in two copies. */
#define META_SLOT_PAYLOAD 56

struct meta_slot {
	uint8_t payload[META_SLOT_PAYLOAD];
	uint64_t check;
};

#define RETIRED_MARKS 2

/* A lower time mark, for the records from one stamp on. All zero if it is unused. */
struct later_mark {
	uint64_t first_stamp;
	uint64_t mark_ms;
};

/* A pool's time marks, as a primary ships them. */
struct stored_marks {
	uint64_t time_mark_ms;
	struct later_mark later_marks[RETIRED_MARKS];
};

/* Metadata slot 0. */
struct pool_state {
	uint64_t stamp_ceiling; /* above every stamp ever issued */
	uint64_t time_mark_ms;  /* whatever expired by then stays expired */
	uint8_t incomplete;     /* a copy is still filling the pool */
	uint8_t horizon[7];     /* a stamp: the changes up to it can no longer be followed */
	struct later_mark later_marks[RETIRED_MARKS]; /* since the clock was set back */
};

static inline uint64_t pool_state_horizon(const struct pool_state *state)
{
	uint64_t horizon = 0;

	memcpy(&horizon, state->horizon, sizeof(state->horizon));
	return horizon;
}

static inline void pool_state_set_horizon(struct pool_state *state, uint64_t horizon)
{
	memcpy(state->horizon, &horizon, sizeof(state->horizon));
}

enum segment_state {
	SEGMENT_FREE,
	SEGMENT_CLOSED,
	SEGMENT_ENGINE_LEASE,
	SEGMENT_CLIENT_LEASE,
	SEGMENT_APPEND_LEASE, /* a client's, in which an append needs no word from the engine */
	SEGMENT_CLEANER_LEASE,
	SEGMENT_WITNESS, /* in a group: a ring begins at its `end`, with `lease_nonce` as its id */
};

/*
 * Metadata slot 1 + n. A lease runs from `end` to the index, which grows down from the segment's
 * top.
 */
struct descriptor {
	uint64_t nonce;       /* fresh each time the segment stops being free */
	uint64_t lease_nonce; /* of the open lease, or of the last one */
	uint64_t serial;      /* orders all writes of descriptors; 0: never used */
	uint64_t index_sum;   /* over the first `count` entries */
	uint64_t last_stamp;  /* records beyond `end` must rise from it */
	uint32_t end;         /* the checkpoint */
	uint32_t count;       /* records below it */
	uint8_t state;
	uint8_t cold; /* the cleaner began it */
	uint16_t reserved;
	uint32_t shard_slots; /* a hint for sizing the table at the next open */
};

/* A stamp word is a sequence number, which is the key's version, and these flags. */
#define STAMP_SEQUENCE ((UINT64_C(1) << 56) - 1)
#define STAMP_VOID (UINT64_C(1) << 56)        /* refused, or of no effect */
#define STAMP_GROUP_START (UINT64_C(1) << 57) /* all earlier records of the lease are durable */
#define STAMP_PENDING (UINT64_C(1) << 63)     /* not stamped yet */
/* In index entries only. */
#define ENTRY_TOMBSTONE (UINT64_C(1) << 58)
#define ENTRY_EXPIRES (UINT64_C(1) << 59)
#define ENTRY_INTERNAL (UINT64_C(1) << 60)

enum record_kind {
	RECORD_VALUE = 1,
	RECORD_TOMBSTONE = 2,
	/* These stand for damaged records; `checksum` holds the key's hash. */
	RECORD_LOST = 3,
	RECORD_LOST_TOMBSTONE = 4,
};

enum record_flag {
	RECORD_APPEND = 1 << 0,
	RECORD_CONTINUES = 1 << 1,  /* the next record is of the same batch */
	RECORD_EXPIRES = 1 << 2,    /* a time follows the header */
	RECORD_IF_VERSION = 1 << 3, /* the pending stamp word holds the version; 0: absent */
	RECORD_IF_PRESENT = 1 << 4,
	RECORD_MUST_EXIST = 1 << 5, /* like IF_PRESENT, but the refusal is "not found" */
	RECORD_INTERNAL = 1 << 6,   /* the engine's own keys: names, the lineage, coverage */
};

/* Before stamping, the time may be a span, which the engine adds to its clock. */
#define EXPIRY_RELATIVE (UINT64_C(1) << 63)

/* Then: the expiry time if flagged, the key, the value, and padding to a multiple of 8. */
struct record {
	uint64_t stamp;
	uint32_t stamp_check; /* the engine's: binds stamp, header and key to this place */
	uint32_t lease_check; /* the writer's: binds header and key to this lease and place */
	uint64_t checksum;    /* XXH3 of key and value */
	uint32_t value_length;
	uint16_t key_length;
	uint8_t kind;
	uint8_t flags;
};

/* The value of an internal record whose key is a zero byte, and then the id's lowest byte. */
struct ring_coverage {
	uint64_t witness_id;
	uint32_t end;        /* the ring offset up to which its appends are in the log */
	uint32_t ring_bytes; /* 0: the witness has ended there */
};

/* One for each record, in the order of the records. */
struct entry {
	uint64_t hash;
	uint64_t stamp;
	uint32_t offset;
	uint32_t size;
};

_Static_assert(sizeof(struct superblock) == PAGE_BYTES, "stored layout");
_Static_assert(sizeof(struct pool_state) == META_SLOT_PAYLOAD, "stored layout");
_Static_assert(sizeof(struct descriptor) == META_SLOT_PAYLOAD, "stored layout");
_Static_assert(sizeof(struct record) == 32 && sizeof(struct entry) == 24, "stored layout");

#endif
