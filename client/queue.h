/*
 * Putting operations into a handle's queue, and taking their results out. A call begins, encodes
 * one frame into db->requests, and ends with queue_call or queue_submit.
 */
#ifndef CLIENT_QUEUE_H
#define CLIENT_QUEUE_H

#include "client/reply.h"

/* RPKV_INVALID if the handle cannot take a blocking call now. */
int queue_begin_call(rpkv *db);

/* The same, and RPKV_READ_ONLY for a handle that was opened so. */
int queue_begin_change(rpkv *db);

/* RPKV_AGAIN if the queue is full. */
int queue_begin_submission(rpkv *db);

int queue_check_key(const void *key, size_t key_len);

/* Gives the frame the length of all that was encoded, or on failure drops it. Returns `status`. */
int queue_close_frame(rpkv *db, int status);

/* Returns RPKV_OK. */
int queue_submit(rpkv *db, enum op_kind kind, rpkv_callback *callback, void *context);

/* Waits. `*reply` is the frame that answered, until the next call. Either pointer may be NULL. */
int queue_call(rpkv *db, enum op_kind kind, rpkv_result *result, const uint8_t **reply);

/* Makes rpkv_fd readable if, and when, the handle has work. */
void queue_update_descriptor(rpkv *db);

/* Adds a follower's descriptor, if there is one, to the set behind rpkv_fd, if there is one. */
int queue_watch_change_fd(const rpkv *db, int epoll_fd);

/* Waits for the submissions under way, and runs no callback. */
void queue_finish_all(rpkv *db);

/* A whole call, for a request that is neither a write nor a get. */
int queue_request(rpkv *db, enum frame_type type, const void *payload, size_t length,
                  const uint8_t **reply);

/*
 * Moves the items of the last call's reply into an empty buffer. Where it can, it trades memory
 * with the handle instead of copying them, and queue_take_back_memory undoes that.
 */
int queue_keep_items(rpkv *db, struct items items, struct buffer *kept);
void queue_take_back_memory(rpkv *db, struct buffer *kept);

#endif
