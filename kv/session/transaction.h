/*
 * Reading and writing several keys as one, for a session in the server's own process.
 *
 * A transaction takes no lock while it runs. It notes the version of each key that it reads, keeps
 * its writes to itself, and ends as one batch on the condition that those versions still stand. It
 * may also read a write that waits in its queue; its condition is then that very write. So
 * transactions on one key share a commit, as plain writes do.
 *
 * No call here fails. After the first trouble the transaction is halted: its keys seem absent, and
 * its writes are dropped. So a caller need look only once, at the end.
 */
#ifndef KV_SESSION_TRANSACTION_H
#define KV_SESSION_TRANSACTION_H

#include "kv/base/error.h"
#include "kv/session/session.h"

#define TRANSACTION_MOST_KEYS RPKV_MAX_BATCH

#define fail_too_large()                                                                           \
	fail(RPKV_INVALID,                                                                         \
	     "the request is too large; split it, or make a pool with a larger --max-value")

enum halt {
	HALT_NONE,
	HALT_CONFLICT,    /* what it read has changed; run it again */
	HALT_NEEDS_ROOM,  /* its values outgrew `room` */
	HALT_NEEDS_CLAIM, /* it reads the whole store, and so must run alone */
	HALT_FAILED,      /* see `failure` */
};

/* How much of a key the caller needs. */
enum depth {
	DEPTH_NAME, /* it will only write */
	DEPTH_HEAD, /* all but the value */
	DEPTH_VALUE,
};

/* A key, as the transaction sees it now. */
struct held_key {
	struct key key;
	bool is_present;
	const uint8_t *value;
	size_t length;
	uint64_t expiry_ms; /* 0: never */

	/* What it was when it was read. */
	bool was_read;
	bool was_present;
	/* Also of a deletion, while the store keeps that; UINT64_MAX for a write that is queued. */
	uint64_t last_change;
	size_t queued_write; /* 1 + its place in the queue, if one gave the value; else 0 */

	bool is_written;
	bool has_value;
	uint16_t place; /* in the index */
	uint8_t short_name[96];
	struct buffer name;
	struct buffer bytes;
};

struct transaction_terms {
	struct session *session;
	struct commit_queue *queue;
	bool is_alone; /* its session holds the claim, and its queue may wait */
};

/* Zeroed but for its terms, it is ready to begin. It is large, and can be used again and again. */
struct transaction {
	struct transaction_terms terms;
	size_t room;    /* for the values that it holds */
	bool may_write; /* otherwise it need not wait for others' queued writes */
	enum halt halt;
	int failure; /* RPKV_INVALID for a limit, RPKV_CORRUPT or RPKV_IO */
	char failure_text[ERROR_TEXT_BYTES];
	bool needs_commit; /* only a commit can confirm what it has read */
	bool has_read_all;
	uint64_t stamp_sum; /* of the shards, when it began to do so */
	uint64_t now_ms;
	size_t held_bytes;
	size_t count;
	struct held_key spare; /* for a caller that goes on after a halt */
	uint16_t index[2 * TRANSACTION_MOST_KEYS];
	struct held_key keys[TRANSACTION_MOST_KEYS];
	struct buffer listing;
};

void transaction_begin(struct transaction *transaction, size_t room, bool may_write);

/* Its time stands still. */
uint64_t transaction_now_ms(struct transaction *transaction);

/* The key has up to RPKV_MAX_KEY bytes. The result stays in place until the transaction ends. */
struct held_key *transaction_key(struct transaction *transaction, const uint8_t *bytes,
                                 size_t length, enum depth depth);

/* Sets a value that the caller keeps unchanged until the transaction is submitted. */
void transaction_lend(struct transaction *transaction, struct held_key *held, const uint8_t *value,
                      size_t length);

/*
 * Makes the key present, with a value of this length, and returns that for the caller to change; or
 * NULL once halted. It keeps so much of the old value, and the rest is zero.
 */
uint8_t *transaction_edit(struct transaction *transaction, struct held_key *held, size_t length,
                          size_t kept);

/* The key must be present, and held with its value. */
void transaction_set_expiry(struct held_key *held, uint64_t expiry_ms);

void transaction_delete(struct held_key *held);

/* It may delete the key that it is given, and returns whether to go on. */
typedef bool key_visitor(void *context, const uint8_t *key, size_t length);

/* Visits each present key. The transaction then conflicts with any other write at all. */
void transaction_visit_all(struct transaction *transaction, key_visitor *visit, void *context);

void transaction_halt(struct transaction *transaction, enum halt halt);

/* Halts it for good, with the text in rpkv_errmsg(). */
void transaction_fail(struct transaction *transaction, int status);

/*
 * Returns whether it has joined the queue. The session's output then gets a write's reply, and a
 * conflict there refuses the session's later writes too. Otherwise it is over, well unless it is
 * halted.
 */
bool transaction_submit(struct transaction *transaction);

/* Gives back what a large one took. */
void transaction_forget(struct transaction *transaction);

void transaction_free(struct transaction *transaction);

#endif
