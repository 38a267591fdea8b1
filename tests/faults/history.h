/* Short scripts that go on through failures, and remember what each write was told. */
#ifndef TESTS_FAULTS_HISTORY_H
#define TESTS_FAULTS_HISTORY_H

#include "rpkv.h"

#define HISTORY_KEYS 9

enum outcome {
	OUTCOME_OLD, /* refused, or never tried */
	OUTCOME_NEW,
	OUTCOME_EITHER,
};

/* Each key has an old value, and one write in the history. */
struct history {
	uint64_t run; /* seeds the values, so that no earlier run's can pass */
	enum outcome outcomes[HISTORY_KEYS];
};

/* Whether a call succeeded. The test fails on an error that no fault explains. */
bool history_accepts(int status);

/* Begins a run by writing the old values. No fault may be armed. */
void history_reset(struct history *history, rpkv *db);

/* Put, delete, append, batch, submission, and reads of every kind around them. */
void history_play(struct history *history, rpkv *db);

/* Every key must be as its outcome says, and the batch whole. */
void history_verify(const struct history *history, rpkv *db);

#endif
