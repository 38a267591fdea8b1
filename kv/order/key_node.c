#include "kv/order/key_node.h"

#include <stdlib.h>

size_t node_rank(const struct key_node *node, struct bytes key, bool or_equal)
{
	size_t low = 0;

	for (size_t left = node->count; left > 0;) {
		const size_t half = left / 2;
		const bool is_before =
			bytes_compare(cell_key(node_cell(node, low + half)), key) < (int)or_equal;

		low = is_before ? low + half + 1 : low;
		left = is_before ? left - half - 1 : half;
	}
	return low;
}

void node_init(struct key_node *node, struct key_node *first_child)
{
	node->first_child = first_child;
	node->count = node->used = 0;
	node->cells_start = NODE_ROOM;
	node->grew_at_end = false;
}

bool cell_make(struct cell *cell, struct bytes key)
{
	if (key.length <= LONGEST_INLINE_KEY) {
		cell->data[0] = (uint8_t)key.length;
		copy_bytes(cell->data + 1, key.data, key.length);
	} else {
		struct long_key *apart = malloc(sizeof(*apart) + key.length);

		if (apart == NULL)
			return false;
		apart->length = key.length;
		memcpy(apart->data, key.data, key.length);
		cell->data[0] = KEY_IS_APART;
		memcpy(cell->data + 1, &(void *){apart}, sizeof(void *));
	}
	cell->length = cell_key_bytes(cell->data);
	return true;
}

void cell_free_key(const uint8_t *cell)
{
	if (cell[0] == KEY_IS_APART)
		free(pointer_at(cell + 1));
}

struct cell cell_take(const uint8_t *source)
{
	struct cell cell = {.length = cell_key_bytes(source)};

	memcpy(cell.data, source, cell.length);
	return cell;
}

void cell_add_child(struct cell *cell, const struct key_node *child)
{
	memcpy(cell->data + cell->length, &(const void *){child}, sizeof(void *));
	cell->length += sizeof(void *);
}

size_t node_cell_bytes(const struct key_node *node, size_t index)
{
	return cell_key_bytes(node_cell(node, index)) +
	       (node->first_child != NULL ? sizeof(void *) : 0);
}

static uint16_t place_cell(struct key_node *node, const uint8_t *cell, size_t length)
{
	node->cells_start = (uint16_t)(node->cells_start - length);
	memcpy(node->room + node->cells_start, cell, length);
	return node->cells_start;
}

static void close_gaps(struct key_node *node)
{
	const struct key_node before = *node;

	node->cells_start = NODE_ROOM;
	for (size_t i = 0; i < node->count; i++)
		node->offsets[i] =
			place_cell(node, node_cell(&before, i), node_cell_bytes(&before, i));
}

void node_insert(struct key_node *node, size_t index, const uint8_t *cell, size_t length)
{
	if ((node->count + 1U) * sizeof(uint16_t) + length > node->cells_start)
		close_gaps(node);
	memmove(&node->offsets[index + 1], &node->offsets[index],
	        (node->count - index) * sizeof(uint16_t));
	node->offsets[index] = place_cell(node, cell, length);
	node->grew_at_end = index == node->count;
	node->count++;
	node->used = (uint16_t)(node->used + length + sizeof(uint16_t));
}

void node_remove(struct key_node *node, size_t index)
{
	node->used = (uint16_t)(node->used - node_cell_bytes(node, index) - sizeof(uint16_t));
	node->count--;
	memmove(&node->offsets[index], &node->offsets[index + 1],
	        (node->count - index) * sizeof(uint16_t));
}

void node_move_tail(struct key_node *node, size_t first, struct key_node *target)
{
	for (size_t i = first; i < node->count; i++) {
		const size_t length = node_cell_bytes(node, i);

		node_insert(target, target->count, node_cell(node, i), length);
		node->used = (uint16_t)(node->used - length - sizeof(uint16_t));
	}
	node->count = (uint16_t)first;
	node->grew_at_end = target->grew_at_end = false;
}
