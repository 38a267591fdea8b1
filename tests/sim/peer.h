/* A client's end of a session, with no transport in between. The engine's unit tests share it. */
#ifndef TESTS_SIM_PEER_H
#define TESTS_SIM_PEER_H

#include <stdlib.h>

#include "kv/reclaim/expire.h"
#include "kv/session/session.h"

struct peer {
	struct session session;
	struct buffer requests;
	size_t consumed; /* of the requests that were last executed */
	uint8_t *window; /* the segment of its lease, for as long as it may write there */
};

/* For running out of memory, which no test here is about. */
static inline void *must_have(void *memory)
{
	if (memory == NULL)
		abort();
	return memory;
}

static inline int peer_expose(void *context, const struct store *store,
                              const struct segment *segment, bool ahead, void **exposure)
{
	(void)store;
	(void)ahead;
	((struct peer *)context)->window = segment->base;
	*exposure = context;
	return RPKV_OK;
}

static inline int peer_grant(void *context, void *exposure, uint8_t key[REGION_KEY_BYTES])
{
	(void)context;
	(void)exposure;
	memset(key, 0, REGION_KEY_BYTES);
	return RPKV_OK;
}

static inline void peer_release(void *exposure)
{
	((struct peer *)exposure)->window = NULL;
}

static inline void peer_wake(void *context)
{
	(void)context;
}

/* Returns where the payload goes. */
static inline uint8_t *peer_begin(struct peer *peer, enum frame_type type, size_t length,
                                  size_t detail)
{
	const struct frame frame = {(uint32_t)length, (uint8_t)type, RPKV_OK, (uint16_t)detail};

	return must_have(frame_begin(&peer->requests, frame));
}

static inline void peer_queue(struct peer *peer, enum frame_type type, const void *payload,
                              size_t length)
{
	copy_bytes(peer_begin(peer, type, length, type == FRAME_GET ? length : 0), payload, length);
}

/* The requests' bytes stay in place until more are queued. */
static inline int peer_execute(struct peer *peer, struct commit_queue *queue)
{
	const int status = session_execute(&peer->session, queue, buffer_data(&peer->requests),
	                                   buffer_length(&peer->requests), &peer->consumed);

	buffer_clear(&peer->requests);
	return status;
}

/* Executes what is queued, in a commit of its own. */
static inline int peer_exchange(struct peer *peer)
{
	struct commit_queue queue;

	commit_queue_open(&queue, peer->session.store);

	const int status = peer_execute(peer, &queue);

	commit_queue_drain(&queue);
	commit_queue_close(&queue);
	return status;
}

/* Takes the next reply, which stays valid until the next request runs. Type 0 if there is none. */
static inline const uint8_t *peer_reply(struct peer *peer)
{
	static const struct frame silence = {.status = RPKV_IO};

	if (buffer_length(&peer->session.out) == 0)
		return (const uint8_t *)&silence;

	const uint8_t *reply = buffer_data(&peer->session.out);

	buffer_consume(&peer->session.out, frame_at(reply).length);
	return reply;
}

static inline const uint8_t *peer_ask(struct peer *peer, enum frame_type type, const void *payload,
                                      size_t length)
{
	peer_queue(peer, type, payload, length);
	peer_exchange(peer);
	return peer_reply(peer);
}

static inline void sweep_all(struct store *store)
{
	for (uint64_t pass = 0; !expire_catch_up(store, &pass);)
		;
}

/* Returns the status of the greeting. */
static inline int peer_open(struct peer *peer, struct store *store)
{
	static const struct medium medium = {.kind = RPKV_MEDIUM_DEVDAX};
	const struct session_host host = {
		.medium = &medium,
		.access = {peer, peer_expose, peer_grant, peer_release, NULL},
		.wake = peer_wake};
	const struct hello hello = {.protocol = PROTOCOL_VERSION,
	                            .format = RECORD_FORMAT,
	                            .handle_id = (uintptr_t)peer};

	*peer = (struct peer){0};
	session_open(&peer->session, store, &host);
	return frame_at(peer_ask(peer, FRAME_HELLO, &hello, sizeof(hello))).status;
}

static inline void peer_close(struct peer *peer)
{
	session_close(&peer->session);
	buffer_free(&peer->requests);
}

#endif
