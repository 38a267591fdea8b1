/*
 * What reads may return, given what clients were told.
 *
 * Each key belongs to one writer's name, and a name's handles are opened one at a time. So a key's
 * writes can take effect only in the order of their submission, which their ids follow.
 */
#ifndef TESTS_STACK_ORACLE_H
#define TESTS_STACK_ORACLE_H

#include "client/rpkv.h"

#define NAMES 3
#define KEYS_PER_NAME 4
#define KEYS (NAMES * KEYS_PER_NAME) /* a key is its number, in one byte */

/* One change. Id 0 stands for every key's absence at the start. */
struct deed {
	uint32_t handle;
	uint8_t key;
	bool deletes;
	bool appends;
	bool late;              /* its handle had been fenced */
	uint32_t length;        /* of its value */
	uint32_t batch_size;    /* the batch's ids are consecutive */
	uint32_t append_before; /* the handle's last since a sync, or 0 */
	/* The oracle's own. */
	uint32_t batch_start;
	uint32_t previous; /* of its key */
	bool happened;
	const char *ruled_out; /* why it can never happen, or NULL */
	uint64_t version;
};

/* For each key, the oldest write that it may show. */
struct floors {
	uint32_t of[KEYS];
};

struct sighting {
	uint8_t key;
	uint32_t id; /* 0: absent */
	uint64_t version;
};

/* When a read began. It may not see its own handle's writes from `next_id` on. */
struct vantage {
	uint32_t handle;
	uint32_t next_id;
	struct floors floors;
};

void oracle_reset(void);

/* Returns the id of the first. */
uint32_t oracle_submit(const struct deed *batch, uint32_t count);
void oracle_fill_value(uint32_t id, uint8_t *value);
void oracle_answer(uint32_t id, const rpkv_result *result);

/* The key's last write if that has a value and a known version; else 0. */
uint32_t oracle_last_versioned(uint8_t key, uint64_t *version);

struct vantage oracle_vantage(uint32_t handle);

/* All that has been acknowledged or seen, appends included. */
struct floors oracle_durable(void);

/* From now on, every read must see this write or a later one. */
void oracle_publish(uint32_t id);

/* Checks that the result is one write's whole value, or an absence. */
struct sighting oracle_identify(uint8_t key, const rpkv_result *result);

/* Judges keys that were read at one instant, and remembers them. */
void oracle_judge_read(const struct vantage *vantage, const struct sighting *seen, size_t count);

/* The same for a crash that the history does not go on from. */
void oracle_judge_recovery(const struct sighting seen[KEYS]);

/* A read may have been excused by a delete that failed later. */
void oracle_judge_absences(void);

#endif
