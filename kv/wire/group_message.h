/* What a group's members say to each other and to clients. docs/protocol.md explains it. */
#ifndef KV_WIRE_GROUP_MESSAGE_H
#define KV_WIRE_GROUP_MESSAGE_H

#include "kv/wire/message.h"

/* The payload of FRAME_MOVED. */
struct primary_place {
	uint64_t epoch;
	char address[RPKV_MAX_ADDRESS]; /* empty if none is known */
};

/* What every member's pool has in common. */
struct pool_identity {
	uint8_t pool_id[16];
	uint64_t hash_seed;
};

/* A primary's first frame on a link to a backup, which takes no older epoch's after it. */
struct fence_request {
	uint32_t protocol;
	uint32_t connection; /* counts the primary's links, so that a late one bars no newer */
	uint64_t epoch;      /* 0: it only asks for the state */
	struct pool_identity identity;
	char group[RPKV_MAX_NAME];
	char member[RPKV_MAX_NAME]; /* that it expects there */
	char primary_address[RPKV_MAX_ADDRESS];
};

enum contents {
	CONTENTS_NONE,    /* nothing of the group's, or an unfinished copy */
	CONTENTS_EMPTIED, /* it waits for a copy, of which nothing has come */
	CONTENTS_STREAM,  /* all of some primary's changes, up to its position */
};

/* The reply. With a promised epoch above the request's, that was refused. */
struct member_state {
	uint64_t incarnation;
	uint64_t promised_epoch;
	uint64_t stream_id; /* see kv/engine/replica.h */
	uint64_t position;
	struct stored_marks marks;
	int64_t capacity;
	int64_t budget;
	uint32_t segment_bytes;
	uint32_t max_value;
	uint32_t contents;
	uint32_t offers_ranges;
	uint64_t failover_ns; /* the silence after which it takes over */
};

enum shipment_kind {
	SHIP_CHANGES = 1, /* records that follow `previous`; without any, a heartbeat */
	SHIP_EMPTY,       /* the backup is to empty its pool */
	SHIP_COPY,        /* current records, in no order */
	SHIP_COPY_END,    /* with the changes up to `previous`, the copy is whole */
	SHIP_TAKE_OVER,
};

enum shipment_flag {
	SHIP_ASKS_LEASE = 1 << 0,
	SHIP_RETURNS_LEASE = 1 << 1, /* the primary has stopped answering clients */
	SHIP_IN_STREAM = 1 << 2,     /* its marks and history's size are the backup's to take */
	SHIP_IS_LISTED = 1 << 3,     /* a hint, for the backup's own reports */
	SHIP_ASKS_RANGE = 1 << 4,    /* a segment's lease, for one-sided shipments */
	SHIP_RETURNS_RANGE = 1 << 5,
};

/* Followed by records with their stamps, in whole batches. */
struct shipment {
	uint32_t kind;
	uint32_t flags;
	uint64_t previous;
	uint64_t sent_at_ns; /* by the primary's clock, which alone reads it */
	uint64_t history_bytes;
	struct stored_marks marks;
	uint64_t checksum; /* of the records */
	uint64_t range_nonce;
	uint32_t range_bytes; /* if not 0, the records are at that range's tail instead */
	uint32_t reserved;
};

/* The reply, once all of that is durable. A struct lease_offer follows it, if a range is ready. */
struct shipment_receipt {
	uint64_t position;
	uint64_t sent_at_ns; /* the shipment's */
	uint64_t lease_ns;   /* for so long the backup will not take over; or 0 */
	int64_t budget;
	uint32_t wants_range_back;
	uint32_t reserved;
};

enum group_order {
	GROUP_DESCRIBE = 1, /* a member that hears no primary answers it itself */
	GROUP_ASK_PRIMARY,  /* the same, but only the primary answers */
	GROUP_PROMOTE,
	GROUP_REFOUND,
	GROUP_REMOVE,
};

/* The reply is an rpkv_group_info. An order has then only been taken, not carried out. */
struct group_request {
	uint32_t order;
	uint32_t reserved;
	char member[RPKV_MAX_NAME];
};

/* The backups on which a client must join its witness before it appends. */
struct witness_places {
	uint32_t count;
	uint32_t patience_ms; /* after which a silent one is to be given up */
	struct witness_place {
		uint64_t incarnation;
		char address[RPKV_MAX_ADDRESS];
	} backups[RPKV_MAX_MEMBERS - 1];
};

struct witness_offer {
	uint64_t id;
	uint32_t ring_bytes;
	uint32_t reserved;
	uint8_t key[REGION_KEY_BYTES];
	struct witness_places places; /* none from a backup */
};

struct join_request {
	uint64_t witness_id;
	uint64_t incarnation;
};

/* The appends up to this ring offset are durable everywhere, and come before later requests. */
struct cover_request {
	uint32_t end;
	uint32_t is_last; /* the client writes no more, and asks where the witness ends */
};

enum witness_state {
	WITNESS_GOES_ON,
	WITNESS_RECALLED,
	WITNESS_ENDED,
	WITNESS_ENDED_IN_DOUBT, /* what was not acknowledged may have too few copies */
};

/* The appends up to `end` are published. Only while the witness goes on may they be overwritten. */
struct cover_reply {
	uint32_t end;
	uint32_t state;
};

_Static_assert(sizeof(struct witness_offer) == 744, "sent layout");
_Static_assert(sizeof(struct fence_request) == 488 && sizeof(struct member_state) == 112,
               "sent layout");
_Static_assert(sizeof(struct shipment) == 96 && sizeof(struct shipment_receipt) == 40,
               "sent layout");

/* A text field from a peer may lack its end. */
#define END_TEXT(field) ((field)[sizeof(field) - 1] = '\0')

#endif
