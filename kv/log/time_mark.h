/*
 * Judging expiry by a clock that may be set wrong, and put right again.
 *
 * Before a record is first treated as expired, the time is made durable as the mark, so no clock
 * can take that back. When the clock is found behind the mark, the mark is retired: it goes on
 * holding for the records stamped until then, and later ones start from the true time.
 */
#ifndef KV_LOG_TIME_MARK_H
#define KV_LOG_TIME_MARK_H

#include "kv/log/store.h"

/* Takes the marks from the pool's state, when it has been read. */
void time_marks_load(struct store *store);

/* Puts them into the state, with this as the current mark, for the caller to write. */
void time_marks_save(struct store *store, uint64_t mark_ms);

/* The marks as they are now. */
void time_marks_copy(const struct store *store, struct time_marks *copy);

/* For a group's members: the marks as they are stored, and storing another member's. */
struct stored_marks time_marks_stored(struct store *store);
uint64_t stored_marks_current(const struct stored_marks *marks);
int time_marks_adopt(struct store *store, const struct stored_marks *marks);

/* Whether the marks alone say that a record of this stamp has expired. */
bool time_marks_cover(const struct time_marks *marks, uint64_t stamp, uint64_t expiry_ms);

/* The time by which records are due: the clock, or the mark if that is later. */
uint64_t time_due_ms(const struct store *store);

/* The time from which the writer's next record counts its span. It may raise the writer's stamp. */
uint64_t time_for_new_record(struct writer *writer);

/* Makes the present time the mark, durably. */
void time_mark_now(struct store *store);

/* Before it answers true, it makes the time mark durable, so the answer stays true. */
bool time_has_expired(struct store *store, uint64_t stamp, uint64_t expiry_ms);

#endif
