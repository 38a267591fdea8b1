/* A set of keys in byte order: a B+ tree in DRAM. It knows no values, and takes no lock. */
#ifndef KV_ORDER_KEY_TREE_H
#define KV_ORDER_KEY_TREE_H

#include "kv/order/key_node.h"

/* A node splits into two with several keys each, so no memory holds a taller tree. */
#define MOST_LEVELS 48

/* Zeroed, it is empty. */
struct key_tree {
	struct key_node *root;
	size_t levels;
	/* These two lists are linked by `first_child`. */
	struct key_node *chunks;
	struct key_node *spare_nodes;
	size_t spare_count;
	size_t used_in_chunk; /* nodes, of the newest */
	size_t touched_nodes;
	size_t long_key_bytes;
};

enum tree_change {
	TREE_UNCHANGED,
	TREE_CHANGED,
	TREE_LACKS_MEMORY, /* and is unchanged */
};

enum tree_change key_tree_insert(struct key_tree *tree, struct bytes key);
enum tree_change key_tree_remove(struct key_tree *tree, struct bytes key);

/* A place between two keys. Any change to the tree ends it. */
struct tree_place {
	size_t levels;
	struct key_node *nodes[MOST_LEVELS];
	uint16_t indexes[MOST_LEVELS];
};

/* Just before `key`, or where it would be. With NULL, behind all keys. */
void key_tree_seek(const struct key_tree *tree, const struct bytes *key, struct tree_place *place);

/* Starts fetching the leaves that so many steps from this place will probably enter. */
void key_tree_prefetch(const struct tree_place *place, bool backwards, size_t steps);

/* Moves past one key. False at the end. */
bool key_tree_step(struct tree_place *place, bool backwards, struct bytes *key);

size_t key_tree_bytes(const struct key_tree *tree);

/* In a forked child the tree may be in the middle of a change, so it must not be walked. */
void key_tree_free(struct key_tree *tree, bool may_walk);

#endif
