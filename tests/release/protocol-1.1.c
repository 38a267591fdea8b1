/* What release 1.1 adds to protocol 1. It is only compiled. */
#include "kv/wire/group_message.h"
#include "kv/wire/ring.h"
#include "kv/wire/table_layout.h"

#define PINNED(name, value) _Static_assert((name) == (value), #name " is released")
#define FIELD(type, field, offset, bytes)                                                          \
	_Static_assert(offsetof(struct type, field) == (offset) &&                                 \
	                       sizeof(((struct type *)NULL)->field) == (bytes),                    \
	               #type "." #field " is released")

PINNED(FRAME_MOVE, 17);
PINNED(FRAME_RECALL, 18);
PINNED(FRAME_RELEASE, 19);
PINNED(FRAME_RANGE, 20);
PINNED(FRAME_FOLLOW, 21);
PINNED(FRAME_CHANGED, 22);
PINNED(FRAME_CONFIGURE, 23);
PINNED(FRAME_MOVED, 24);
PINNED(FRAME_WHERE, 25);
PINNED(FRAME_GROUP, 26);
PINNED(FRAME_FENCE, 27);
PINNED(FRAME_SHIP, 28);
PINNED(FRAME_JOIN, 29);
PINNED(FRAME_WITNESS, 30);
PINNED(FRAME_COVER, 31);
PINNED(FRAME_CLIENTS, 32);
PINNED(FRAME_DISMISS, 33);

PINNED(RECORD_FORMAT, 1);
PINNED(MOVED_DISMISSED, 1);
PINNED(WELCOME_LEASE_CHAINS, 32);
PINNED(WELCOME_GROUP, 64);
PINNED(LEASE_NEXT, 16);
PINNED(MOST_CHAINED_LEASES, 4);
PINNED(FOLLOW_IS_WATCHED, 1);
PINNED(FOLLOW_FROM_NOW, UINT64_MAX);
PINNED(SLOT_CHANGING, UINT64_C(1) << 63);
PINNED(LAST_RING_OFFSET, UINT32_C(1) << 31);

PINNED(HELLO_ANSWERS_RECALLS, 1);
PINNED(HELLO_TAKES_VIEW_EXTRAS, 2);
PINNED(HELLO_MAPS_GROWTH, 4);
PINNED(HELLO_FOLLOWS_PRIMARY, 8);
PINNED(HELLO_SEEKS_PRIMARY, 16);

PINNED(RANGE_REVERSE, 1);
PINNED(RANGE_KEYS_ONLY, 2);
PINNED(RANGE_HAS_HIGH, 4);
PINNED(RANGE_FIRST_STEP, 8);
PINNED(RANGE_IF_BUILT, 16);

PINNED(CONFIGURE_FORMAT, 1);
PINNED(CONFIGURE_HISTORY, 2);
PINNED(CONFIGURE_SIZE, 3);

FIELD(hello, abilities, 60, 4);
FIELD(welcome, term, 52, 4);
FIELD(lease_notice, nonce, 8, 8);

FIELD(snapshot_reply, id, 0, 8);
FIELD(snapshot_reply, history_position, 8, 8);

PINNED(sizeof(struct shard_head), 16);
FIELD(shard_head, version, 0, 8);
FIELD(shard_head, buckets, 8, 4);

PINNED(sizeof(struct view_extras), 72);
FIELD(view_extras, change_counts_key, 0, 64);
FIELD(view_extras, change_count_bits, 64, 4);
FIELD(view_extras, shard_heads, 68, 4);

PINNED(sizeof(struct range_request), 8);
FIELD(range_request, flags, 0, 2);
FIELD(range_request, most_keys, 2, 2);
FIELD(range_request, low_length, 4, 2);
FIELD(range_request, high_length, 6, 2);

PINNED(sizeof(struct follow_request), 16);
FIELD(follow_request, position, 0, 8);
FIELD(follow_request, prefix_length, 8, 4);

PINNED(sizeof(struct configure_request), 16);
FIELD(configure_request, what, 0, 4);
FIELD(configure_request, bytes, 8, 8);

PINNED(sizeof(struct rpkv_client), 240);
FIELD(rpkv_client, id, 0, 8);
FIELD(rpkv_client, age_ms, 8, 8);
FIELD(rpkv_client, operations, 16, 8);
FIELD(rpkv_client, bytes_in, 24, 8);
FIELD(rpkv_client, bytes_out, 32, 8);
FIELD(rpkv_client, access, 40, 4);
FIELD(rpkv_client, speaks_redis, 44, 4);
FIELD(rpkv_client, peer, 48, 64);
FIELD(rpkv_client, name, 112, 128);

FIELD(rpkv_store_stats, left_open, 176, 8);
FIELD(rpkv_store_stats, damaged_segments, 184, 8);
FIELD(rpkv_store_stats, order_bytes, 192, 8);
FIELD(rpkv_store_stats, history_bytes, 200, 8);
FIELD(rpkv_store_stats, position, 208, 8);
FIELD(rpkv_store_stats, oldest_position, 216, 8);
FIELD(rpkv_store_stats, role, 224, 4);
FIELD(rpkv_store_stats, copies, 228, 4);

/* Groups. */
PINNED(CONTENTS_NONE, 0);
PINNED(CONTENTS_EMPTIED, 1);
PINNED(CONTENTS_STREAM, 2);

PINNED(SHIP_CHANGES, 1);
PINNED(SHIP_EMPTY, 2);
PINNED(SHIP_COPY, 3);
PINNED(SHIP_COPY_END, 4);
PINNED(SHIP_TAKE_OVER, 5);

PINNED(SHIP_ASKS_LEASE, 1);
PINNED(SHIP_RETURNS_LEASE, 2);
PINNED(SHIP_IN_STREAM, 4);
PINNED(SHIP_IS_LISTED, 8);
PINNED(SHIP_ASKS_RANGE, 16);
PINNED(SHIP_RETURNS_RANGE, 32);

PINNED(GROUP_DESCRIBE, 1);
PINNED(GROUP_ASK_PRIMARY, 2);
PINNED(GROUP_PROMOTE, 3);
PINNED(GROUP_REFOUND, 4);
PINNED(GROUP_REMOVE, 5);

PINNED(WITNESS_GOES_ON, 0);
PINNED(WITNESS_RECALLED, 1);
PINNED(WITNESS_ENDED, 2);
PINNED(WITNESS_ENDED_IN_DOUBT, 3);

PINNED(sizeof(struct primary_place), 328);
FIELD(primary_place, epoch, 0, 8);
FIELD(primary_place, address, 8, 320);

PINNED(sizeof(struct pool_identity), 24);
FIELD(pool_identity, pool_id, 0, 16);
FIELD(pool_identity, hash_seed, 16, 8);

PINNED(sizeof(struct fence_request), 488);
FIELD(fence_request, protocol, 0, 4);
FIELD(fence_request, connection, 4, 4);
FIELD(fence_request, epoch, 8, 8);
FIELD(fence_request, identity, 16, 24);
FIELD(fence_request, group, 40, 64);
FIELD(fence_request, member, 104, 64);
FIELD(fence_request, primary_address, 168, 320);

PINNED(sizeof(struct later_mark), 16);
FIELD(later_mark, first_stamp, 0, 8);
FIELD(later_mark, mark_ms, 8, 8);

PINNED(sizeof(struct stored_marks), 40);
FIELD(stored_marks, time_mark_ms, 0, 8);
FIELD(stored_marks, later_marks, 8, 32);

PINNED(sizeof(struct member_state), 112);
FIELD(member_state, incarnation, 0, 8);
FIELD(member_state, promised_epoch, 8, 8);
FIELD(member_state, stream_id, 16, 8);
FIELD(member_state, position, 24, 8);
FIELD(member_state, marks, 32, 40);
FIELD(member_state, capacity, 72, 8);
FIELD(member_state, budget, 80, 8);
FIELD(member_state, segment_bytes, 88, 4);
FIELD(member_state, max_value, 92, 4);
FIELD(member_state, contents, 96, 4);
FIELD(member_state, offers_ranges, 100, 4);
FIELD(member_state, failover_ns, 104, 8);

PINNED(sizeof(struct shipment), 96);
FIELD(shipment, kind, 0, 4);
FIELD(shipment, flags, 4, 4);
FIELD(shipment, previous, 8, 8);
FIELD(shipment, sent_at_ns, 16, 8);
FIELD(shipment, history_bytes, 24, 8);
FIELD(shipment, marks, 32, 40);
FIELD(shipment, checksum, 72, 8);
FIELD(shipment, range_nonce, 80, 8);
FIELD(shipment, range_bytes, 88, 4);

PINNED(sizeof(struct shipment_receipt), 40);
FIELD(shipment_receipt, position, 0, 8);
FIELD(shipment_receipt, sent_at_ns, 8, 8);
FIELD(shipment_receipt, lease_ns, 16, 8);
FIELD(shipment_receipt, budget, 24, 8);
FIELD(shipment_receipt, wants_range_back, 32, 4);

PINNED(sizeof(struct group_request), 72);
FIELD(group_request, order, 0, 4);
FIELD(group_request, member, 8, 64);

PINNED(sizeof(struct rpkv_member), 400);
FIELD(rpkv_member, name, 0, 64);
FIELD(rpkv_member, address, 64, 320);
FIELD(rpkv_member, position, 384, 8);
FIELD(rpkv_member, role, 392, 4);
FIELD(rpkv_member, behind_s, 396, 4);

FIELD(rpkv_group_info, epoch, 0, 8);
FIELD(rpkv_group_info, member_count, 8, 8);
FIELD(rpkv_group_info, members, 16, 1200);

PINNED(sizeof(struct witness_place), 328);
FIELD(witness_place, incarnation, 0, 8);
FIELD(witness_place, address, 8, 320);

PINNED(sizeof(struct witness_places), 664);
FIELD(witness_places, count, 0, 4);
FIELD(witness_places, patience_ms, 4, 4);
FIELD(witness_places, backups, 8, 656);

PINNED(sizeof(struct witness_offer), 744);
FIELD(witness_offer, id, 0, 8);
FIELD(witness_offer, ring_bytes, 8, 4);
FIELD(witness_offer, key, 16, 64);
FIELD(witness_offer, places, 80, 664);

PINNED(sizeof(struct join_request), 16);
FIELD(join_request, witness_id, 0, 8);
FIELD(join_request, incarnation, 8, 8);

PINNED(sizeof(struct cover_request), 8);
FIELD(cover_request, end, 0, 4);
FIELD(cover_request, is_last, 4, 4);

PINNED(sizeof(struct cover_reply), 8);
FIELD(cover_reply, end, 0, 4);
FIELD(cover_reply, state, 4, 4);
