#include "kv/order/key_tree.h"

#include <stdlib.h>
#include <sys/mman.h>

#define CHUNK_BYTES (2 * MIB) /* a huge page */
#define CHUNK_NODES (CHUNK_BYTES / NODE_BYTES)
#define SPARSE_BYTES (NODE_ROOM / 3)

static void give_back(struct key_tree *tree, struct key_node *node)
{
	node->first_child = tree->spare_nodes;
	tree->spare_nodes = node;
	tree->spare_count++;
}

/* Beforehand, so that a split cannot fail half way up. */
static bool reserve_nodes(struct key_tree *tree, size_t count)
{
	while (tree->spare_count < count) {
		if (tree->chunks == NULL || tree->used_in_chunk == CHUNK_NODES) {
			struct key_node *chunk = aligned_alloc(CHUNK_BYTES, CHUNK_BYTES);

			if (chunk == NULL)
				return false;
			if (tree->chunks != NULL)
				madvise(chunk, CHUNK_BYTES, MADV_HUGEPAGE);
			chunk->first_child = tree->chunks;
			tree->chunks = chunk;
			tree->used_in_chunk = 1;
		}
		give_back(tree, &tree->chunks[tree->used_in_chunk++]);
		tree->touched_nodes++;
	}
	return true;
}

static struct key_node *take_node(struct key_tree *tree, struct key_node *first_child)
{
	struct key_node *node = tree->spare_nodes;

	tree->spare_nodes = node->first_child;
	tree->spare_count--;
	node_init(node, first_child);
	return node;
}

static bool make_cell(struct key_tree *tree, struct cell *cell, struct bytes key)
{
	if (!cell_make(cell, key))
		return false;
	tree->long_key_bytes += key.length > LONGEST_INLINE_KEY ? key.length : 0;
	return true;
}

static void free_cell(struct key_tree *tree, const uint8_t *cell)
{
	tree->long_key_bytes -= cell[0] == KEY_IS_APART ? cell_key(cell).length : 0;
	cell_free_key(cell);
}

/* A search touches lines all over a node, and would wait for each in turn. */
static void prefetch_node(const struct key_node *node)
{
	for (size_t at = 0; at < NODE_BYTES; at += CACHE_LINE)
		__builtin_prefetch((const uint8_t *)node + at);
}

void key_tree_seek(const struct key_tree *tree, const struct bytes *key, struct tree_place *place)
{
	struct key_node *node = tree->root;

	place->levels = tree->levels;
	for (size_t level = 0; level < tree->levels; level++) {
		const bool is_inner = level + 1 < tree->levels;

		if (level + 2 >= tree->levels)
			prefetch_node(node);
		place->nodes[level] = node;
		place->indexes[level] =
			key == NULL ? node->count : (uint16_t)node_rank(node, *key, is_inner);
		if (is_inner)
			node = node_child(node, place->indexes[level]);
	}
}

static bool is_at_edge(const struct tree_place *place, size_t level, bool backwards)
{
	return place->indexes[level] == (backwards ? 0 : place->nodes[level]->count);
}

void key_tree_prefetch(const struct tree_place *place, bool backwards, size_t steps)
{
	if (place->levels < 2)
		return;

	const struct key_node *leaf = place->nodes[place->levels - 1];
	const struct key_node *parent = place->nodes[place->levels - 2];
	const size_t in_leaf = place->indexes[place->levels - 1];
	size_t child = place->indexes[place->levels - 2];

	/* The other leaves are taken to hold as many keys as this one. */
	for (size_t reached = backwards ? in_leaf : leaf->count - in_leaf;
	     reached < steps && child != (backwards ? 0 : parent->count);
	     reached += max_u64(leaf->count, NODE_ROOM / LARGEST_CELL)) {
		child = backwards ? child - 1 : child + 1;
		prefetch_node(node_child(parent, child));
	}
}

static bool enter_next_leaf(struct tree_place *place, bool backwards)
{
	size_t level = place->levels - 1;

	while (level > 0 && is_at_edge(place, level - 1, backwards))
		level--;
	if (level == 0)
		return false;
	place->indexes[level - 1] = (uint16_t)(place->indexes[level - 1] + (backwards ? -1 : 1));
	for (; level < place->levels; level++) {
		place->nodes[level] =
			node_child(place->nodes[level - 1], place->indexes[level - 1]);
		prefetch_node(place->nodes[level]);
		place->indexes[level] = backwards ? place->nodes[level]->count : 0;
	}
	return true;
}

bool key_tree_step(struct tree_place *place, bool backwards, struct bytes *key)
{
	if (place->levels == 0)
		return false;

	const size_t leaf = place->levels - 1;

	while (is_at_edge(place, leaf, backwards))
		if (!enter_next_leaf(place, backwards))
			return false;
	*key = cell_key(node_cell(place->nodes[leaf],
	                          backwards ? --place->indexes[leaf] : place->indexes[leaf]++));
	return true;
}

static bool is_at_key(const struct tree_place *place, struct bytes key)
{
	const size_t leaf = place->levels - 1;

	return !is_at_edge(place, leaf, false) &&
	       bytes_compare(cell_key(node_cell(place->nodes[leaf], place->indexes[leaf])), key) ==
	               0;
}

/* How many cells stay. A node that is filled in rising order stays full, as in a log. */
static size_t split_point(const struct key_node *node, size_t index)
{
	size_t kept = 0;

	if (index == node->count && node->grew_at_end)
		return node->count - 1U;
	for (size_t bytes = 0; bytes < node->used / 2U; kept++)
		bytes += node_cell_bytes(node, kept) + sizeof(uint16_t);
	return kept;
}

/* The shortest key that is above `low`, and not above `high`. */
static struct bytes separator_of(struct bytes low, struct bytes high)
{
	size_t common = 0;

	while (common < low.length && low.data[common] == high.data[common])
		common++;
	return (struct bytes){high.data, common + 1};
}

/* Makes room for the cell at `index`, puts it in, and leaves in its place the one for the parent.
 */
static void split_inner(struct key_tree *tree, struct key_node *node, size_t index,
                        struct cell *cell)
{
	const size_t kept = split_point(node, index);
	struct key_node *right = take_node(tree, node_child(node, kept + 1));
	struct cell raised = cell_take(node_cell(node, kept));

	node_move_tail(node, kept + 1, right);
	node_remove(node, kept);
	if (index <= kept)
		node_insert(node, index, cell->data, cell->length);
	else
		node_insert(right, index - kept - 1, cell->data, cell->length);
	cell_add_child(&raised, right);
	*cell = raised;
}

static bool split_leaf(struct key_tree *tree, struct key_node *leaf, size_t index,
                       struct cell *cell)
{
	const size_t kept = split_point(leaf, index);
	const struct bytes separator =
		separator_of(cell_key(node_cell(leaf, kept - 1)), cell_key(node_cell(leaf, kept)));
	struct cell raised;

	if (tree->levels == MOST_LEVELS || !reserve_nodes(tree, tree->levels + 1) ||
	    !make_cell(tree, &raised, separator))
		return false;

	struct key_node *right = take_node(tree, NULL);

	node_move_tail(leaf, kept, right);
	if (bytes_compare(cell_key(cell->data), cell_key(raised.data)) < 0)
		node_insert(leaf, index, cell->data, cell->length);
	else
		node_insert(right, index - kept, cell->data, cell->length);
	cell_add_child(&raised, right);
	*cell = raised;
	return true;
}

static void insert_above(struct key_tree *tree, const struct tree_place *place, struct cell *cell)
{
	for (size_t level = place->levels - 1; level-- > 0;) {
		struct key_node *node = place->nodes[level];

		if (node_has_room(node, cell->length)) {
			node_insert(node, place->indexes[level], cell->data, cell->length);
			return;
		}
		split_inner(tree, node, place->indexes[level], cell);
	}
	tree->root = take_node(tree, tree->root);
	tree->levels++;
	node_insert(tree->root, 0, cell->data, cell->length);
}

enum tree_change key_tree_insert(struct key_tree *tree, struct bytes key)
{
	struct tree_place place;
	struct cell cell;

	if (tree->levels == 0) {
		if (!reserve_nodes(tree, 1))
			return TREE_LACKS_MEMORY;
		tree->root = take_node(tree, NULL);
		tree->levels = 1;
	}
	key_tree_seek(tree, &key, &place);
	if (is_at_key(&place, key))
		return TREE_UNCHANGED;
	if (!make_cell(tree, &cell, key))
		return TREE_LACKS_MEMORY;

	struct key_node *leaf = place.nodes[place.levels - 1];
	const size_t index = place.indexes[place.levels - 1];

	if (node_has_room(leaf, cell.length)) {
		node_insert(leaf, index, cell.data, cell.length);
	} else if (split_leaf(tree, leaf, index, &cell)) {
		insert_above(tree, &place, &cell);
	} else {
		free_cell(tree, cell.data);
		return TREE_LACKS_MEMORY;
	}
	return TREE_CHANGED;
}

/* Joins the children on either side of the parent's cell, if one node holds them. */
static bool merge(struct key_tree *tree, struct key_node *parent, size_t index)
{
	struct key_node *left = node_child(parent, index);
	struct key_node *right = node_child(parent, index + 1);
	const bool is_inner = left->first_child != NULL;

	if (!node_has_room(left, right->used + (is_inner ? node_cell_bytes(parent, index) : 0)))
		return false;
	if (is_inner) {
		struct cell lowered = cell_take(node_cell(parent, index));

		cell_add_child(&lowered, right->first_child);
		node_insert(left, left->count, lowered.data, lowered.length);
	} else {
		free_cell(tree, node_cell(parent, index));
	}
	node_move_tail(right, 0, left);
	node_remove(parent, index);
	give_back(tree, right);
	return true;
}

enum tree_change key_tree_remove(struct key_tree *tree, struct bytes key)
{
	struct tree_place place;

	key_tree_seek(tree, &key, &place);
	if (place.levels == 0 || !is_at_key(&place, key))
		return TREE_UNCHANGED;

	size_t level = place.levels - 1;

	free_cell(tree, node_cell(place.nodes[level], place.indexes[level]));
	node_remove(place.nodes[level], place.indexes[level]);
	for (; level > 0 && place.nodes[level]->used < SPARSE_BYTES; level--) {
		struct key_node *parent = place.nodes[level - 1];
		const size_t index = place.indexes[level - 1];

		if (!(index > 0 && merge(tree, parent, index - 1)) && index < parent->count)
			merge(tree, parent, index);
	}
	while (tree->levels > 1 && tree->root->count == 0) {
		struct key_node *old_root = tree->root;

		tree->root = old_root->first_child;
		tree->levels--;
		give_back(tree, old_root);
	}
	return TREE_CHANGED;
}

size_t key_tree_bytes(const struct key_tree *tree)
{
	return tree->touched_nodes * NODE_BYTES + tree->long_key_bytes;
}

void key_tree_free(struct key_tree *tree, bool may_walk)
{
	/* A spare node must not seem to own the keys that it once had. */
	for (struct key_node *node = tree->spare_nodes; may_walk && node != NULL;
	     node = node->first_child)
		node->count = 0;
	for (size_t used = tree->used_in_chunk; tree->chunks != NULL; used = CHUNK_NODES) {
		struct key_node *chunk = tree->chunks;

		for (size_t i = 1; may_walk && tree->long_key_bytes > 0 && i < used; i++)
			for (size_t j = 0; j < chunk[i].count; j++)
				free_cell(tree, node_cell(&chunk[i], j));
		tree->chunks = chunk->first_child;
		free(chunk);
	}
	*tree = (struct key_tree){0};
}
