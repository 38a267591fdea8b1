/*
 * Keeping a segment's records readable for replies that are sent bit by bit. The cleaner never
 * waits for a pin: before it frees the segment, it gives the pin a copy in memory.
 */
#ifndef KV_READ_PIN_H
#define KV_READ_PIN_H

#include "kv/log/store.h"

struct pin;

/* The caller holds the reading lock of a record that is current there. NULL without memory. */
struct pin *pin_take(struct store *store, struct segment *segment);

void pin_drop(struct store *store, struct pin *pin);

/* Where the segment's bytes are, until pin_unlock. NULL if there was no memory for the copy. */
const uint8_t *pin_lock(struct pin *pin);
void pin_unlock(struct pin *pin);

/* Starts fetching these bytes of the segment. */
void pin_read_ahead(const struct store *store, const struct pin *pin, uint32_t offset,
                    size_t length);

/* For the cleaner, once no slot names a record of the segment. */
void pin_move_aside(struct store *store, struct segment *segment);

#endif
