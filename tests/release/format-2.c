/* What format 2 adds, some of which no pinned pool can show. It is only compiled. */
#include "kv/engine/replica.h"

#define PINNED(name, value) _Static_assert((name) == (value), #name " is released")
#define FIELD(type, field, offset, bytes)                                                          \
	_Static_assert(offsetof(struct type, field) == (offset) &&                                 \
	                       sizeof(((struct type *)NULL)->field) == (bytes),                    \
	               #type "." #field " is released")

PINNED(SEGMENT_WITNESS, 6);
PINNED(LINEAGE_LENGTH, 32);

FIELD(superblock, first_format, 84, 4);
FIELD(superblock, grown_bytes, 88, 8);
FIELD(superblock, history_bytes, 96, 8);
FIELD(superblock, membership, 104, 24);
FIELD(superblock, extents, 248, 3840);
FIELD(superblock, checksum, 4088, 8);

PINNED(sizeof(struct membership), 24);
FIELD(membership, incarnation, 0, 8);
FIELD(membership, promised_epoch, 8, 8);
FIELD(membership, longest_lease_ms, 16, 4);
FIELD(membership, is_filling, 20, 4);

FIELD(pool_state, horizon, 17, 7);
FIELD(pool_state, later_marks, 24, 32);

PINNED(sizeof(struct ring_coverage), 16);
FIELD(ring_coverage, witness_id, 0, 8);
FIELD(ring_coverage, end, 8, 4);
FIELD(ring_coverage, ring_bytes, 12, 4);

PINNED(sizeof(struct lineage_entry), 16);
FIELD(lineage_entry, stream_id, 0, 8);
FIELD(lineage_entry, previous, 8, 8);
