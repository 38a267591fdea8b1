#include "tests/faults/history.h"

#include "tests/faults/checks.h"
#include "tests/faults/inject.h"
#include "tests/support/seeded.h"

enum {
	PUT,
	LARGE_PUT,
	DELETED,
	APPEND,
	NEXT_APPEND,
	BATCH,
	BATCH_DELETED,
	BATCH_LAST,
	SUBMITTED
};

#define OLD_BYTES 40
/* More than any buffer starts with. */
#define LARGE_BYTES 70000

static const uint8_t keys[HISTORY_KEYS] = {0, 1, 2, 3, 4, 5, 6, 7, 8};

static bool is_deleted(size_t key)
{
	return key == DELETED || key == BATCH_DELETED;
}

static size_t new_length(size_t key)
{
	return key == LARGE_PUT ? LARGE_BYTES : 100 + key;
}

static uint64_t seed_of(const struct history *history, size_t key, enum outcome outcome)
{
	return (history->run * HISTORY_KEYS + key) * 2 + outcome;
}

static const void *new_value(const struct history *history, size_t key)
{
	static uint8_t values[HISTORY_KEYS][LARGE_BYTES];

	seeded_fill(values[key], new_length(key), seed_of(history, key, OUTCOME_NEW));
	return values[key];
}

bool history_accepts(int status)
{
	if (status == RPKV_OK)
		return true;
	if (!inject_has_struck() ||
	    (status != RPKV_IO && status != RPKV_TIMEOUT && status != RPKV_READ_ONLY))
		expect_ok(status);
	assert_true(rpkv_errmsg()[0] != '\0');
	return false;
}

static enum outcome outcome_of(int status)
{
	if (status == RPKV_UNKNOWN && inject_has_struck())
		return OUTCOME_EITHER;
	return history_accepts(status) ? OUTCOME_NEW : OUTCOME_OLD;
}

void history_reset(struct history *history, rpkv *db)
{
	*history = (struct history){.run = history->run + 1};
	for (size_t key = 0; key < HISTORY_KEYS; key++) {
		uint8_t value[OLD_BYTES];

		seeded_fill(value, sizeof(value), seed_of(history, key, OUTCOME_OLD));
		expect_ok(rpkv_put(db, &keys[key], 1, value, sizeof(value)));
	}
}

/* Which state the item shows. The test fails if its key's outcome does not allow that. */
static enum outcome judge(const struct history *history, size_t key, const rpkv_item *item)
{
	const bool is_old = item->status == RPKV_OK && item->value_len == OLD_BYTES;
	const enum outcome seen = is_old ? OUTCOME_OLD : OUTCOME_NEW;

	if (history->outcomes[key] != OUTCOME_EITHER && history->outcomes[key] != seen)
		fail_msg("key %zu %s", key,
		         is_old ? "lost an acknowledged write" : "lost its old value");
	expect_status(item->status, !is_old && is_deleted(key) ? RPKV_NOT_FOUND : RPKV_OK);
	if (item->status == RPKV_OK) {
		assert_int_equal(item->value_len, is_old ? OLD_BYTES : new_length(key));
		assert_true(
			seeded_matches(item->value, item->value_len, seed_of(history, key, seen)));
	}
	return seen;
}

static void get_each(const struct history *history, rpkv *db)
{
	for (size_t key = 0; key < HISTORY_KEYS; key++) {
		rpkv_item item = {0};

		item.status = rpkv_get(db, &keys[key], 1, &item.value, &item.value_len);
		if (item.status == RPKV_NOT_FOUND || history_accepts(item.status))
			judge(history, key, &item);
	}
}

static int read_all(const struct history *history, rpkv *db)
{
	rpkv_item items[HISTORY_KEYS];
	enum outcome seen[HISTORY_KEYS];

	for (size_t key = 0; key < HISTORY_KEYS; key++)
		items[key] = (rpkv_item){.key = &keys[key], .key_len = 1};

	const int status = rpkv_read(db, items, HISTORY_KEYS);

	if (status != RPKV_OK)
		return status;
	for (size_t key = 0; key < HISTORY_KEYS; key++)
		seen[key] = judge(history, key, &items[key]);
	assert_true(seen[BATCH] == seen[BATCH_DELETED] && seen[BATCH] == seen[BATCH_LAST]);
	return RPKV_OK;
}

/* Closes the cursor. A walk that reaches its end must have left out no key. */
static void walk(const struct history *history, rpkv_cursor *cursor, bool is_snapshot)
{
	bool met[HISTORY_KEYS] = {false};
	rpkv_item item;
	int status;

	while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK) {
		const uint8_t key = *(const uint8_t *)item.key;

		assert_true(item.key_len == 1 && key < HISTORY_KEYS && !met[key]);
		met[key] = true;
		judge(history, key, &item);
	}
	if (status == RPKV_NOT_FOUND) {
		for (size_t key = 0; key < HISTORY_KEYS; key++)
			if (!met[key])
				judge(history, key, &(rpkv_item){.status = RPKV_NOT_FOUND});
	} else if (!(is_snapshot && status == RPKV_BUSY && inject_has_struck())) {
		history_accepts(status);
	}
	rpkv_cursor_close(cursor);
}

static void write_batch(struct history *history, rpkv *db)
{
	rpkv_change changes[BATCH_LAST - BATCH + 1];

	for (size_t key = BATCH; key <= BATCH_LAST; key++)
		changes[key - BATCH] = is_deleted(key)
		                               ? (rpkv_change){.kind = RPKV_DELETE,
		                                               .key = &keys[key],
		                                               .key_len = 1}
		                               : (rpkv_change){.condition = RPKV_IF_PRESENT,
		                                               .key = &keys[key],
		                                               .key_len = 1,
		                                               .value = new_value(history, key),
		                                               .value_len = new_length(key)};

	const enum outcome outcome =
		outcome_of(rpkv_write(db, changes, BATCH_LAST - BATCH + 1, NULL));

	for (size_t key = BATCH; key <= BATCH_LAST; key++)
		history->outcomes[key] = outcome;
}

static void note_result(void *outcome, const rpkv_result *result)
{
	*(enum outcome *)outcome = outcome_of(result->status);
}

static void submit(struct history *history, rpkv *db)
{
	if (!history_accepts(rpkv_submit_put(db, &keys[SUBMITTED], 1, new_value(history, SUBMITTED),
	                                     new_length(SUBMITTED), note_result,
	                                     &history->outcomes[SUBMITTED])))
		return;
	while (rpkv_pending(db) > 0)
		history_accepts(rpkv_poll(db, -1));
}

void history_play(struct history *history, rpkv *db)
{
	const struct history before = *history;
	rpkv_cursor *snapshot = NULL;
	rpkv_cursor *cursor = NULL;
	const bool has_snapshot =
		history_accepts(rpkv_cursor_open(db, NULL, 0, RPKV_CURSOR_SNAPSHOT, &snapshot));

	for (size_t key = PUT; key <= LARGE_PUT; key++)
		history->outcomes[key] = outcome_of(
			rpkv_put(db, &keys[key], 1, new_value(history, key), new_length(key)));
	history->outcomes[DELETED] = outcome_of(rpkv_delete(db, &keys[DELETED], 1));
	for (size_t key = APPEND; key <= NEXT_APPEND; key++)
		history->outcomes[key] = outcome_of(
			rpkv_append(db, &keys[key], 1, new_value(history, key), new_length(key)));
	assert_false(history->outcomes[APPEND] != OUTCOME_NEW &&
	             history->outcomes[NEXT_APPEND] == OUTCOME_NEW);
	write_batch(history, db);
	submit(history, db);
	history_accepts(rpkv_sync(db));

	get_each(history, db);
	history_accepts(read_all(history, db));
	if (history_accepts(rpkv_cursor_open(db, NULL, 0, 0, &cursor)))
		walk(history, cursor, false);
	if (has_snapshot)
		walk(&before, snapshot, true);
}

void history_verify(const struct history *history, rpkv *db)
{
	expect_ok(read_all(history, db));
}
