/*
 * What the engine knows of the group that its store is a member of. The server fills this in
 * (server/group/), since the engine knows no sockets.
 */
#ifndef KV_LOG_REPLICAS_H
#define KV_LOG_REPLICAS_H

#include "kv/base/buffer.h"
#include "kv/base/wait.h"
#include "kv/wire/group_message.h"

struct session;

struct replica_calls {
	/*
	 * Begins sending stamped records, up to the position `last`, to the backups. It
	 * takes the buffer, and leaves another in its place.
	 */
	void (*ship)(void *context, struct buffer *records, uint64_t last);
	/* Until they are durable on all that count, or else until the term has ended. */
	void (*await)(void *context, bool needs_min_copies);
	/* Both steps, for new time marks. False if the term has ended. */
	bool (*share_marks)(void *context, const struct stored_marks *marks);

	/* The rest never wait for a backup. This one is a session's handler for the group's frames.
	 */
	int (*serve)(void *context, struct session *session, bool may_wait, const uint8_t *frame);
	void (*locate_primary)(void *context, struct primary_place *place);
	/* Returns the round that these places belong to. */
	uint64_t (*locate_witnesses)(void *context, struct witness_places *places);
	/* This member comes first. */
	void (*describe)(void *context, rpkv_group_info *group);
};

struct replicas {
	const struct replica_calls *calls;
	void *context;
	uint64_t incarnation;  /* the pool's, bound to the member's name and file */
	_Atomic uint64_t term; /* the epoch in which this member is the primary; else 0 */
	_Atomic bool is_open;  /* to clients, in that term */
	_Atomic bool is_stuck; /* a backup is silent, and the arbiter cannot drop it */
	_Atomic bool has_min_copies;
	_Atomic uint64_t lease_until_ns; /* until then nobody else can be the primary */
	_Atomic bool lease_is_awaited;   /* by some reply, so its renewal must wake the loops */
	/* Witnesses of any other round are to end. 0 while the group's listing is in motion. */
	_Atomic uint64_t witness_round;
	/* The least that any backup has, of budget and of a segment's size. */
	_Atomic int64_t least_budget;
	_Atomic uint32_t least_segment_bytes;
};

#endif
