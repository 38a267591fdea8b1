/*
 * What the store may hold, given what clients were told.
 *
 * Writes under way form streams: one for all messages, in the order of their execution, and one for
 * each lease. Only one stream at a time has writes under way to a key. So the store must equal the
 * settled state plus a prefix of each stream, of whole units, with every acknowledged one.
 */
#ifndef TESTS_SIM_MODEL_H
#define TESTS_SIM_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEYS 24
#define STREAMS 4
#define MESSAGE_STREAM 0
#define MOST_CHANGES 4
#define MOST_PENDING 16

struct value {
	uint64_t id;      /* seeds its bytes, and no other write has it; 0: the key is absent */
	uint64_t version; /* 0: nobody has been told yet */
	uint64_t expiry_ms;
	uint32_t length;
};

struct change {
	uint32_t key;
	struct value value;
};

/* One write, or one batch. */
struct unit {
	struct change changes[MOST_CHANGES];
	size_t count;
	int status;         /* that it must get */
	bool silent;        /* an append that gets no reply */
	uint32_t lease_end; /* where its records end, if they are in a lease */
};

struct stream {
	struct unit units[MOST_PENDING];
	size_t count;
	size_t acknowledged;
};

struct model {
	struct value settled[KEYS];
	uint64_t highest_version[KEYS];
	struct stream streams[STREAMS];
	uint64_t now_ms;
};

/* The stream with writes under way to the key, or -1. */
int model_writer_of(const struct model *model, uint32_t key);

/* The key as the next write will find it. */
struct value model_foresee(const struct model *model, uint32_t key);

/* The stream's first unit has been executed. `version` is 0 if no reply told it. */
void model_settle_first(struct model *model, int stream, uint64_t version);

/* The writes left in the stream never happened, and never may. */
void model_abandon(struct model *model, int stream);

/* Judges a read of a key with no write under way, and remembers it. */
void model_observe(struct model *model, uint32_t key, struct value seen);

enum viewpoint {
	VIEW_RUNNING, /* appends may be yet to appear */
	VIEW_RECOVERED,
	VIEW_RECOVERED_IN_THE_PAST, /* what expired unseen may be there */
};

/* Judges a read of all keys, and remembers it. */
void model_observe_all(struct model *model, const struct value seen[KEYS], enum viewpoint view);

#endif
