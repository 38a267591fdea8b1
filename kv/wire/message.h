/* Requests and replies as bytes. docs/protocol.md explains them. */
#ifndef KV_WIRE_MESSAGE_H
#define KV_WIRE_MESSAGE_H

#include "kv/base/buffer.h"
#include "kv/base/rpkv_base.h"
#include "kv/format/record.h"

#define PROTOCOL_VERSION 1
/* Of records, and of the superblock in a view. Pool formats 1 and 2 share it. */
#define RECORD_FORMAT 1
#define REGION_KEY_BYTES 64
#define MAX_WRITER_NAME 255
#define LARGEST_REPLY (RPKV_LARGEST_MAX_VALUE + 4 * MIB)

/* A reply has its request's type. */
enum frame_type {
	FRAME_HELLO = 1,
	FRAME_WRITE,  /* the records of one write or batch; the reply is a version */
	FRAME_GET,    /* a key of `detail` bytes; the reply is an item */
	FRAME_COMMIT, /* a struct commit_request; one FRAME_WRITE reply for each that needs one */
	FRAME_LEASE,
	FRAME_LEASE_ENDED, /* unasked, from the server, which then ignores all up to FRAME_RESUME */
	FRAME_RESUME,      /* no reply */
	FRAME_SYNC,
	FRAME_STATS,
	FRAME_READ,     /* get frames; the reply is a listing */
	FRAME_SCAN,     /* a struct scan_request; the reply is a listing */
	FRAME_SNAPSHOT, /* the same: closes its snapshot, or opens one; a struct snapshot_reply */
	FRAME_CHECK,    /* a position; the reply is a listing */
	FRAME_VIEW,     /* the reply is a struct view */
	FRAME_TALLY,    /* a count of one-sided gets; no reply */
	FRAME_ADD,  /* an amount, then a key of `detail` bytes; a FRAME_WRITE reply with the sum */
	FRAME_MOVE, /* a lease's nonce: the client has left the earlier ones; no reply */
	FRAME_RECALL,  /* unasked, from the server, which wants the leases back */
	FRAME_RELEASE, /* the client is done with all its leases; the reply is FRAME_LEASE_ENDED */
	FRAME_RANGE,   /* a struct range_request; the reply is a listing */
	FRAME_FOLLOW,  /* a struct follow_request; the reply is a listing */
	FRAME_CHANGED, /* unasked, once after FOLLOW_IS_WATCHED; perhaps with the next listing */
	FRAME_CONFIGURE, /* a struct configure_request; the reply is 1, or 0 to ask again */
	/* The next are for groups; see group_message.h. */
	FRAME_MOVED, /* unasked: a struct primary_place. Nothing that is unanswered was executed */
	FRAME_WHERE, /* in place of a greeting; the reply is FRAME_MOVED */
	FRAME_GROUP, /* a struct group_request */
	FRAME_FENCE, /* in place of a greeting: a struct fence_request */
	FRAME_SHIP,  /* a struct shipment */
	FRAME_JOIN,  /* in place of a greeting: a struct join_request; the reply is a witness_offer
	              */
	FRAME_WITNESS, /* asks the primary for one; the reply is a struct witness_offer */
	FRAME_COVER,   /* a struct cover_request */
	/* These are for any server again. */
	FRAME_CLIENTS, /* the reply is an rpkv_client for each */
	FRAME_DISMISS, /* a client's id */
	FRAME_TYPES,
};

/*
 * In `detail`, a failed write's reply has the errno value behind it, and that of a write in a
 * message has the number of keys that it changed. A failed get's is an item. Any other failure's is
 * a text with a final NUL.
 */
struct frame {
	uint32_t length; /* of the whole frame; a multiple of 8 */
	uint8_t type;
	uint8_t status;
	uint16_t detail;
};

/* In FRAME_MOVED's `detail`, from any server: it names no place, and only ends the connection. */
#define MOVED_DISMISSED 1

/* Followed by the writer's name. `protocol` keeps its place in every version. */
struct hello {
	uint32_t protocol;
	uint32_t format;
	uint64_t handle_id;   /* the same on each of a handle's connections */
	uint8_t pool_id[16];  /* of an earlier connection, or zeros */
	uint64_t lease_nonce; /* of the lease that it held then, or 0 */
	uint64_t name_stamp;  /* from when it took its name, or 0 */
	uint32_t name_length;
	uint32_t connection; /* counts the handle's connections */
	uint32_t needs;      /* welcome flags without which the handle will not stay */
	uint32_t abilities;
};

enum hello_ability {
	HELLO_ANSWERS_RECALLS = 1 << 0,
	HELLO_TAKES_VIEW_EXTRAS = 1 << 1,
	HELLO_MAPS_GROWTH = 1 << 2,
	HELLO_FOLLOWS_PRIMARY = 1 << 3, /* it understands FRAME_MOVED */
	HELLO_SEEKS_PRIMARY = 1 << 4,   /* it has no question for this member in particular */
};

enum welcome_flag {
	WELCOME_LEASES = 1 << 0,
	WELCOME_APM = 1 << 1,
	WELCOME_SURVIVES_POWER_LOSS = 1 << 2,
	WELCOME_LEASE_END_KNOWN = 1 << 3,
	WELCOME_VIEW = 1 << 4, /* only among needs */
	WELCOME_LEASE_CHAINS = 1 << 5,
	WELCOME_GROUP = 1 << 6,
};

/* Followed by a text with a final NUL: why APM is not on offer. */
struct welcome {
	uint32_t protocol;
	uint32_t flags;
	uint8_t pool_id[16];
	uint64_t hash_seed;
	uint64_t name_stamp;
	uint32_t max_value;
	uint32_t lease_end;
	uint32_t medium;
	uint32_t term; /* the low half of a primary's epoch; else 0 */
};

struct commit_request {
	uint32_t end;     /* an offset in the lease's segment */
	uint32_t flushed; /* by the client */
};

enum lease_flag {
	LEASE_APPENDS = 1 << 0,
	LEASE_INSISTENT = 1 << 1,
	LEASE_AHEAD = 1 << 2,  /* no write waits for it */
	LEASE_SCARCE = 1 << 3, /* others wait for it, so hold its range only while writing */
	LEASE_NEXT = 1 << 4,   /* to follow those that the session holds */
};

/* A client's lease, and those that it holds ahead. Their nonces rise along the chain. */
#define MOST_CHAINED_LEASES 4

/*
 * It also closes the leases that the session holds, unless it has LEASE_NEXT. The reply to such an
 * ask comes when the lease is ready, and may pass or follow other replies.
 */
struct lease_ask {
	uint32_t bytes;
	uint32_t flags;
};

/*
 * A chain's nonces begin at random, and rise by this much. A lease check covers the nonce plus an
 * offset, so this keeps two leases' checks apart.
 */
#define LEASE_NONCE_STEP (UINT64_C(1) << 32)

struct lease_offer {
	uint64_t nonce;
	uint32_t start; /* the offset in the segment at which the region begins */
	uint32_t room;
	uint32_t flags;
	uint32_t reserved;
	uint8_t key[REGION_KEY_BYTES];
};

struct lease_notice {
	uint32_t end;
	uint32_t known;
	uint64_t nonce; /* of the lease in which the chain ended; release 1.0 leaves it out */
};

/* What a client needs for one-sided gets. */
struct view {
	uint8_t table_key[REGION_KEY_BYTES];
	uint8_t pool_key[REGION_KEY_BYTES]; /* from the root on */
	uint64_t epoch;
	uint32_t shard_bits;
	uint32_t reserved;
	struct superblock super;
};

/* The front of a struct shard. */
struct shard_head {
	uint64_t version;
	uint32_t buckets;
	uint32_t unused;
};

/*
 * Follows the view, for a reader across a NIC. Behind it come each segment's nonce and the first
 * shards' heads, which spare the first gets a round trip.
 */
struct view_extras {
	uint8_t change_counts_key[REGION_KEY_BYTES];
	uint32_t change_count_bits;
	uint32_t shard_heads;
};

/* In a read frame's `detail`: its items need only their statuses. */
#define READ_PRESENCE 1

#define SCAN_END UINT64_MAX

/* Followed by the prefix. */
struct scan_request {
	uint64_t position;
	uint64_t snapshot; /* 0: none */
	uint32_t prefix_length;
	uint16_t keys_only;
	uint16_t most_keys; /* to pass in this step, roughly; 0: as many as suit */
};

struct snapshot_reply {
	uint64_t id;
	uint64_t history_position; /* release 1.0 leaves it out */
};

enum range_flag {
	RANGE_REVERSE = 1 << 0,
	RANGE_KEYS_ONLY = 1 << 1,
	RANGE_HAS_HIGH = 1 << 2,
	RANGE_FIRST_STEP = 1 << 3, /* the client has had no item yet */
	RANGE_IF_BUILT = 1 << 4,   /* RPKV_UNSUPPORTED, unless the order is there and whole */
};

/* Followed by the low bound and the high one, which may be a byte longer than a key. */
struct range_request {
	uint16_t flags;
	uint16_t most_keys;
	uint16_t low_length;
	uint16_t high_length;
};

#define FOLLOW_FROM_NOW UINT64_MAX
/* As a listing's `count`: it reaches the newest change, and the next will be announced. */
#define FOLLOW_IS_WATCHED 1

/* Followed by the prefix. */
struct follow_request {
	uint64_t position;
	uint32_t prefix_length;
	uint32_t reserved;
};

enum configured {
	CONFIGURE_FORMAT = 1,
	CONFIGURE_HISTORY,
	CONFIGURE_SIZE,
};

struct configure_request {
	uint32_t what;
	uint32_t reserved;
	uint64_t bytes;
};

/* Followed by item frames. */
struct listing {
	uint64_t position; /* where to go on, or SCAN_END */
	uint64_t span;     /* of all positions; for changes, the position that they follow */
	uint64_t count;    /* of the records that a check has read */
};

/* In an item frame's `detail`: it has no key, not even an empty one. */
#define ITEM_KEYLESS 1
/* Likewise: its value is not here. It went to the get's destination, if it fitted. Never sent. */
#define ITEM_DELIVERED 2

/* The caller's own memory, for a value. */
struct destination {
	uint8_t *bytes; /* NULL: the value goes into the item */
	size_t capacity;
};

/* Followed by key and value. */
struct item {
	uint64_t version;
	uint64_t expiry_ms;
	uint32_t value_length;
	uint32_t key_length;
};

_Static_assert(sizeof(rpkv_client) == 240, "sent layout");
_Static_assert(sizeof(struct frame) == 8 && sizeof(struct item) == 24, "sent layout");
_Static_assert(sizeof(struct hello) == 64 && sizeof(struct welcome) == 56, "sent layout");
_Static_assert(sizeof(struct lease_offer) == 88 && sizeof(struct view) == 4240, "sent layout");
_Static_assert(sizeof(struct scan_request) == 24 && sizeof(struct listing) == 24, "sent layout");

static inline struct frame frame_at(const uint8_t *bytes)
{
	struct frame frame;

	memcpy(&frame, bytes, sizeof(frame));
	return frame;
}

/* Appends a frame and returns where its payload goes, or NULL. `frame.length` is the payload's. */
static inline uint8_t *frame_begin(struct buffer *out, struct frame frame)
{
	frame.length = (uint32_t)align_up(sizeof(frame) + frame.length, 8);

	uint8_t *bytes = buffer_extend(out, frame.length);

	if (bytes == NULL)
		return NULL;
	memset(bytes + frame.length - 8, 0, 8);
	memcpy(bytes, &frame, sizeof(frame));
	return bytes + sizeof(frame);
}

/* Gives the frame that begins at `start` the length of all that has been appended since. */
static inline void frame_close(struct buffer *out, size_t start)
{
	const uint32_t length = (uint32_t)(buffer_length(out) - start);

	memcpy(buffer_data(out) + start, &length, sizeof(length));
}

/* The key has at most RPKV_MAX_KEY bytes. */
static inline int frame_append_get(struct buffer *out, const void *key, size_t length)
{
	uint8_t *target = frame_begin(
		out, (struct frame){(uint32_t)length, FRAME_GET, RPKV_OK, (uint16_t)length});

	if (target == NULL)
		return RPKV_IO;
	copy_bytes(target, key, length);
	return RPKV_OK;
}

int frame_append(struct buffer *out, enum frame_type type, const void *payload, size_t length);

/* The reply for a failure whose text is in rpkv_errmsg(). */
int frame_append_failure(struct buffer *out, enum frame_type type, int status);

/* Copies the payload's first `length` bytes. False if it has fewer. */
bool frame_payload(const uint8_t *frame, void *payload, size_t length);

static inline struct item item_of(const struct record *header, uint64_t expiry_ms)
{
	return (struct item){header->stamp & STAMP_SEQUENCE, expiry_ms, header->value_length,
	                     header->key_length};
}

/* Returns where the key and the value go, or NULL. */
static inline uint8_t *item_begin(struct buffer *out, int status, struct item item)
{
	const uint32_t length = (uint32_t)sizeof(item) + item.key_length + item.value_length;
	uint8_t *target = frame_begin(out, (struct frame){length, FRAME_GET, (uint8_t)status, 0});

	if (target == NULL)
		return NULL;
	/* Field by field: a wide copy would wait until the narrow stores that built it are done. */
	memcpy(target + offsetof(struct item, version), &item.version, sizeof(item.version));
	memcpy(target + offsetof(struct item, expiry_ms), &item.expiry_ms, sizeof(item.expiry_ms));
	memcpy(target + offsetof(struct item, value_length), &item.value_length,
	       sizeof(item.value_length));
	memcpy(target + offsetof(struct item, key_length), &item.key_length,
	       sizeof(item.key_length));
	return target + sizeof(item);
}

/* `body` is the key and then the value. Returns where its copy is, or NULL. */
uint8_t *item_append(struct buffer *out, int status, struct item item, const uint8_t *body);

/* For the item frame that begins at `start`. */
static inline void item_mark_keyless(struct buffer *out, size_t start)
{
	buffer_data(out)[start + offsetof(struct frame, detail)] = ITEM_KEYLESS;
}

/* `key` may be NULL. */
int item_append_failure(struct buffer *out, int status, uint64_t version, const struct key *key);

/* The item is RPKV_CORRUPT, with its key alone, if the bytes fail their checksum. */
int item_append_record(struct buffer *out, const struct record *header, const uint8_t *record,
                       struct destination destination);

/* The same for a value that lies at `value`, which may be its destination already. */
int item_append_delivered(struct buffer *out, const struct record *header, const uint8_t *record,
                          const uint8_t *value, struct destination destination);

/* An item with ITEM_DELIVERED. Returns where the copy of its key is, or NULL. */
const uint8_t *item_append_without_value(struct buffer *out, struct item item, const uint8_t *key);

/* Returns the key, which the value follows; NULL if the frame is malformed. */
static inline const uint8_t *item_parse(const uint8_t *frame, struct item *item)
{
	const size_t head = sizeof(struct frame) + sizeof(*item);
	const struct frame outer = frame_at(frame);

	if (outer.length < head)
		return NULL;
	memcpy(item, frame + sizeof(struct frame), sizeof(*item));

	const size_t value_length = outer.detail & ITEM_DELIVERED ? 0 : item->value_length;

	return head + item->key_length + value_length <= outer.length ? frame + head : NULL;
}

#endif
