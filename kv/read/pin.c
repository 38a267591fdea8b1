#include "kv/read/pin.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/log/read_ahead.h"

struct pin {
	struct segment *segment;
	uint32_t holders; /* under the store's pins lock */
	struct lock lock;
	const uint8_t *bytes;
	uint8_t *copy;
	uint32_t copied_bytes;
};

struct pin *pin_take(struct store *store, struct segment *segment)
{
	lock_acquire(&store->pins_lock);
	if (segment->pin == NULL && (segment->pin = malloc(sizeof(struct pin))) != NULL)
		*segment->pin = (struct pin){.segment = segment, .bytes = segment->base};

	struct pin *pin = segment->pin;

	if (pin != NULL)
		pin->holders++;
	lock_release(&store->pins_lock);
	if (pin == NULL)
		(void)fail_memory();
	return pin;
}

void pin_drop(struct store *store, struct pin *pin)
{
	lock_acquire(&store->pins_lock);

	const bool last = --pin->holders == 0;

	if (last && pin->segment->pin == pin)
		pin->segment->pin = NULL;
	lock_release(&store->pins_lock);
	if (!last)
		return;
	memory_budget_add_pinned(store->options.memory_budget, -(int64_t)pin->copied_bytes);
	free(pin->copy);
	free(pin);
}

const uint8_t *pin_lock(struct pin *pin)
{
	lock_acquire(&pin->lock);
	return pin->bytes;
}

void pin_unlock(struct pin *pin)
{
	lock_release(&pin->lock);
}

void pin_read_ahead(const struct store *store, const struct pin *pin, uint32_t offset,
                    size_t length)
{
	read_record_ahead(store, pin->segment->base + offset, length);
}

void pin_move_aside(struct store *store, struct segment *segment)
{
	struct memory_budget *budget = store->options.memory_budget;

	lock_acquire(&store->pins_lock);

	struct pin *pin = segment->pin;

	if (pin != NULL)
		pin->holders++;
	segment->pin = NULL;
	lock_release(&store->pins_lock);
	if (pin == NULL)
		return;
	if (memory_budget_allows_pin(budget, segment->tail))
		pin->copy = malloc(segment->tail);
	if (pin->copy != NULL) {
		pin->copied_bytes = segment->tail;
		memory_budget_add_pinned(budget, pin->copied_bytes);
		memcpy(pin->copy, segment->base, segment->tail);
	}
	lock_acquire(&pin->lock);
	pin->bytes = pin->copy;
	lock_release(&pin->lock);
	pin_drop(store, pin);
}
