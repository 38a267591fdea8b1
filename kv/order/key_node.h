/*
 * One node of the key tree: sorted offsets from the front, and their cells from the back. A cell is
 * a length and a key, and in an inner node then the child whose keys begin with that one.
 */
#ifndef KV_ORDER_KEY_NODE_H
#define KV_ORDER_KEY_NODE_H

#include <stdbool.h>

#include "kv/base/bytes.h"

#define NODE_BYTES 1024
#define NODE_ROOM (NODE_BYTES - 16)
/* A longer key has memory of its own, so that any node holds several. */
#define LONGEST_INLINE_KEY 200
#define KEY_IS_APART 255
#define LARGEST_CELL (1 + LONGEST_INLINE_KEY + sizeof(void *))

struct bytes {
	const uint8_t *data;
	size_t length;
};

struct key_node {
	struct key_node *first_child; /* NULL in a leaf */
	uint16_t count;
	uint16_t cells_start;
	uint16_t used;    /* by offsets and live cells */
	bool grew_at_end; /* its last insert was its highest key */
	union {
		uint16_t offsets[NODE_ROOM / 2];
		uint8_t room[NODE_ROOM];
	};
};

_Static_assert(sizeof(struct key_node) == NODE_BYTES, "nodes fill their chunks");

struct long_key {
	size_t length;
	uint8_t data[];
};

/* A cell outside a node. It owns its long key. */
struct cell {
	size_t length;
	uint8_t data[LARGEST_CELL];
};

static inline void *pointer_at(const uint8_t *place)
{
	void *pointer;

	memcpy(&pointer, place, sizeof(pointer));
	return pointer;
}

static inline const uint8_t *node_cell(const struct key_node *node, size_t index)
{
	return node->room + node->offsets[index];
}

static inline struct bytes cell_key(const uint8_t *cell)
{
	if (cell[0] != KEY_IS_APART)
		return (struct bytes){cell + 1, cell[0]};

	const struct long_key *key = pointer_at(cell + 1);

	return (struct bytes){key->data, key->length};
}

/* Without the child. */
static inline size_t cell_key_bytes(const uint8_t *cell)
{
	return 1 + (cell[0] == KEY_IS_APART ? sizeof(void *) : cell[0]);
}

/* Child 0 lies before the first key. */
static inline struct key_node *node_child(const struct key_node *node, size_t index)
{
	if (index == 0)
		return node->first_child;
	return pointer_at(node_cell(node, index - 1) + cell_key_bytes(node_cell(node, index - 1)));
}

/* Byte order, in which a key comes after its prefixes. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
	const size_t common = min_u64(a.length, b.length);
	size_t at = 0;

	for (; at + 8 <= common; at += 8) {
		const uint64_t ours = load_u64(a.data + at);
		const uint64_t theirs = load_u64(b.data + at);

		if (ours != theirs)
			return __builtin_bswap64(ours) < __builtin_bswap64(theirs) ? -1 : 1;
	}
	for (; at < common; at++)
		if (a.data[at] != b.data[at])
			return a.data[at] < b.data[at] ? -1 : 1;
	return (a.length > b.length) - (a.length < b.length);
}

/* How many of the node's keys are below `key`, or with `or_equal` not above it. */
size_t node_rank(const struct key_node *node, struct bytes key, bool or_equal);

void node_init(struct key_node *node, struct key_node *first_child);

/* False without memory. */
bool cell_make(struct cell *cell, struct bytes key);
void cell_free_key(const uint8_t *cell);

/* A copy of a node's cell, without its child. The node must then give that cell up. */
struct cell cell_take(const uint8_t *source);
void cell_add_child(struct cell *cell, const struct key_node *child);

size_t node_cell_bytes(const struct key_node *node, size_t index);

static inline bool node_has_room(const struct key_node *node, size_t cell_bytes)
{
	return node->used + cell_bytes + sizeof(uint16_t) <= NODE_ROOM;
}

/* The node must have room. */
void node_insert(struct key_node *node, size_t index, const uint8_t *cell, size_t length);

/* These free no long key. */
void node_remove(struct key_node *node, size_t index);

/* Moves the cells from `first` on to the end of `target`. */
void node_move_tail(struct key_node *node, size_t first, struct key_node *target);

#endif
