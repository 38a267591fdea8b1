#include "kv/read/offset_set.h"

#include <stdlib.h>

/* A cell is 0, an offset with PRESENT, or REMOVED. */
#define PRESENT 1U
#define REMOVED 2U
#define FEWEST_CELLS 16
#define FIRST_SIZES 61
#define CELLS_AHEAD 16

static uint32_t home_cell(const struct offset_set *set, uint32_t offset)
{
	const uint32_t scattered = (uint32_t)(offset * UINT64_C(0x9e3779b97f4a7c15) >> 32);

	return (uint32_t)((uint64_t)scattered * set->capacity >> 32);
}

static uint32_t next_cell(const struct offset_set *set, uint32_t cell)
{
	return cell + 1 == set->capacity ? 0 : cell + 1;
}

static void place(struct offset_set *set, uint32_t offset)
{
	uint32_t cell = home_cell(set, offset);

	while (set->cells[cell] != 0)
		cell = next_cell(set, cell);
	set->cells[cell] = offset | PRESENT;
	set->count++;
	set->used++;
	if (cell < set->first)
		set->first = cell;
}

/* A snapshot fills its sets side by side. They start unequal, so as not to grow in one step. */
static bool grow(struct offset_set *set, uint32_t offset)
{
	const uint32_t more = set->capacity == 0 ? offset / 8 % FIRST_SIZES : 3 * set->count;
	struct offset_set grown = {.capacity = FEWEST_CELLS + more};

	grown.cells = calloc(grown.capacity, sizeof(*grown.cells));
	if (grown.cells == NULL)
		return false;
	for (uint32_t cell = set->first; cell < set->capacity; cell++)
		if (set->cells[cell] & PRESENT)
			place(&grown, set->cells[cell] & ~PRESENT);
	free(set->cells);
	*set = grown;
	return true;
}

bool offset_set_add(struct offset_set *set, uint32_t offset)
{
	if (set->used >= set->capacity / 4 * 3 && !grow(set, offset))
		return false;
	place(set, offset);
	return true;
}

bool offset_set_remove(struct offset_set *set, uint32_t offset)
{
	if (set->count == 0)
		return false;

	uint32_t cell = home_cell(set, offset);

	while (set->cells[cell] != 0 && set->cells[cell] != (offset | PRESENT))
		cell = next_cell(set, cell);
	if (set->cells[cell] == 0)
		return false;
	set->cells[cell] = REMOVED;
	if (--set->count == 0)
		offset_set_free(set);
	return true;
}

uint32_t offset_set_any(struct offset_set *set)
{
	while (!(set->cells[set->first] & PRESENT))
		set->first++;
	return set->cells[set->first] & ~PRESENT;
}

uint32_t offset_set_upcoming(const struct offset_set *set)
{
	uint32_t cell = set->first + CELLS_AHEAD;

	while (cell < set->capacity && cell < set->first + 2 * CELLS_AHEAD &&
	       !(set->cells[cell] & PRESENT))
		cell++;
	return cell < set->capacity ? set->cells[cell] : 0;
}

void offset_set_free(struct offset_set *set)
{
	free(set->cells);
	*set = (struct offset_set){0};
}
