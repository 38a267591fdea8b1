/* The numbers and layouts of protocol 1. test_release.sh only compiles this file. */
#include "kv/message.h"
#include "kv/table.h"
#include "transport/verdict.h"

#define PINNED(name, value) _Static_assert((name) == (value), #name " is released")
#define FIELD(type, field, offset, bytes)                                                          \
	_Static_assert(offsetof(struct type, field) == (offset) &&                                 \
	                       sizeof(((struct type *)NULL)->field) == (bytes),                    \
	               #type "." #field " is released")

PINNED(PROTOCOL_VERSION, 1);
PINNED(REGION_KEY_BYTES, 64);
PINNED(GREETING_BYTES, 56);
PINNED(READ_PRESENCE, 1);
PINNED(ITEM_KEYLESS, 1);

PINNED(VERDICT_ADMITTED, 0);
PINNED(VERDICT_NOT_RPKV, 1);
PINNED(VERDICT_OTHER_VERSION, 2);
PINNED(VERDICT_NO_SECRET, 3);
PINNED(VERDICT_WRONG_SECRET, 4);
PINNED(VERDICT_SKEW, 5);
PINNED(VERDICT_REPLAY, 6);

PINNED(FRAME_HELLO, 1);
PINNED(FRAME_WRITE, 2);
PINNED(FRAME_GET, 3);
PINNED(FRAME_COMMIT, 4);
PINNED(FRAME_LEASE, 5);
PINNED(FRAME_LEASE_ENDED, 6);
PINNED(FRAME_RESUME, 7);
PINNED(FRAME_SYNC, 8);
PINNED(FRAME_STATS, 9);
PINNED(FRAME_READ, 10);
PINNED(FRAME_SCAN, 11);
PINNED(FRAME_SNAPSHOT, 12);
PINNED(FRAME_CHECK, 13);
PINNED(FRAME_VIEW, 14);
PINNED(FRAME_TALLY, 15);
PINNED(FRAME_ADD, 16);

PINNED(WELCOME_LEASES, 1);
PINNED(WELCOME_APM, 2);
PINNED(WELCOME_SURVIVES_POWER_LOSS, 4);
PINNED(WELCOME_LEASE_END_KNOWN, 8);
PINNED(WELCOME_VIEW, 16);

PINNED(LEASE_APPENDS, 1);
PINNED(LEASE_INSISTENT, 2);
PINNED(LEASE_AHEAD, 4);
PINNED(LEASE_SCARCE, 8);

PINNED(RECORD_VALUE, 1);
PINNED(RECORD_TOMBSTONE, 2);
PINNED(RECORD_LOST, 3);
PINNED(RECORD_LOST_TOMBSTONE, 4);

PINNED(RECORD_APPEND, 1);
PINNED(RECORD_CONTINUES, 2);
PINNED(RECORD_EXPIRES, 4);
PINNED(RECORD_IF_VERSION, 8);
PINNED(RECORD_IF_PRESENT, 16);
PINNED(RECORD_MUST_EXIST, 32);
PINNED(RECORD_INTERNAL, 64);

PINNED(BUCKET_SLOTS, 5);
PINNED(RUN_BUCKETS, 16);
PINNED(SLOT_OFFSET_BITS, 24);

FIELD(verdict, magic, 0, 4);
FIELD(verdict, version, 4, 2);
FIELD(verdict, reason, 6, 2);
FIELD(verdict, skew_ms, 8, 8);

FIELD(frame, length, 0, 4);
FIELD(frame, type, 4, 1);
FIELD(frame, status, 5, 1);
FIELD(frame, detail, 6, 2);

FIELD(hello, protocol, 0, 4);
FIELD(hello, format, 4, 4);
FIELD(hello, handle_id, 8, 8);
FIELD(hello, pool_id, 16, 16);
FIELD(hello, lease_nonce, 32, 8);
FIELD(hello, name_stamp, 40, 8);
FIELD(hello, name_length, 48, 4);
FIELD(hello, connection, 52, 4);
FIELD(hello, needs, 56, 4);

FIELD(welcome, protocol, 0, 4);
FIELD(welcome, flags, 4, 4);
FIELD(welcome, pool_id, 8, 16);
FIELD(welcome, hash_seed, 24, 8);
FIELD(welcome, name_stamp, 32, 8);
FIELD(welcome, max_value, 40, 4);
FIELD(welcome, lease_end, 44, 4);
FIELD(welcome, medium, 48, 4);

FIELD(commit_request, end, 0, 4);
FIELD(commit_request, flushed, 4, 4);

FIELD(lease_ask, bytes, 0, 4);
FIELD(lease_ask, flags, 4, 4);

FIELD(lease_offer, nonce, 0, 8);
FIELD(lease_offer, start, 8, 4);
FIELD(lease_offer, room, 12, 4);
FIELD(lease_offer, flags, 16, 4);
FIELD(lease_offer, key, 24, 64);

FIELD(lease_notice, end, 0, 4);
FIELD(lease_notice, known, 4, 4);

FIELD(view, table_key, 0, 64);
FIELD(view, pool_key, 64, 64);
FIELD(view, epoch, 128, 8);
FIELD(view, shard_bits, 136, 4);
FIELD(view, super, 144, 4096);

FIELD(scan_request, position, 0, 8);
FIELD(scan_request, snapshot, 8, 8);
FIELD(scan_request, prefix_length, 16, 4);
FIELD(scan_request, keys_only, 20, 2);
FIELD(scan_request, most_keys, 22, 2);

FIELD(listing, position, 0, 8);
FIELD(listing, span, 8, 8);
FIELD(listing, count, 16, 8);

FIELD(item, version, 0, 8);
FIELD(item, expiry_ms, 8, 8);
FIELD(item, value_length, 16, 4);
FIELD(item, key_length, 20, 4);

FIELD(record, stamp, 0, 8);
FIELD(record, stamp_check, 8, 4);
FIELD(record, lease_check, 12, 4);
FIELD(record, checksum, 16, 8);
FIELD(record, value_length, 24, 4);
FIELD(record, key_length, 28, 2);
FIELD(record, kind, 30, 1);
FIELD(record, flags, 31, 1);

FIELD(bucket, tags, 0, 20);
FIELD(bucket, overflow, 20, 4);
FIELD(bucket, slots, 24, 40);

FIELD(shard, version, 0, 8);
FIELD(shard, buckets, 8, 4);

PINNED(SCAN_END, UINT64_MAX);
PINNED(STAMP_PENDING, UINT64_C(1) << 63);
PINNED(EXPIRY_RELATIVE, UINT64_C(1) << 63);
PINNED(SLOT_GONE, UINT64_C(1) << 40);
