#include "client/remote/direct.h"

#include <stdlib.h>

#include "client/reply.h"

/* 65,536 keys in 2 MiB, of which only the pages in use cost memory. */
#define RECENT_SETS 16384
#define RECENT_WAYS 4

_Static_assert(offsetof(struct shard, version) == offsetof(struct shard_head, version) &&
                       offsetof(struct shard, buckets) == offsetof(struct shard_head, buckets),
               "clients read shards as they are");

static int attach(const struct direct *direct, const uint8_t *bytes, uint64_t least_length,
                  struct window **window)
{
	struct region_key key;

	memcpy(key.bytes, bytes, sizeof(key.bytes));

	const int status = direct->link->transport->one_sided->attach(direct->link, &key, window);

	return status == RPKV_OK && (*window)->length < least_length ? fail_malformed_reply()
	                                                             : status;
}

static int take_extras(struct direct *direct, const uint8_t *bytes, size_t length)
{
	const uint32_t segments = direct->segment_count;
	struct view_extras extras;

	if (length < sizeof(extras) || direct->heads == NULL)
		return RPKV_OK;
	memcpy(&extras, bytes, sizeof(extras));

	const size_t heads_at = sizeof(extras) + segments * sizeof(uint64_t);
	const size_t heads_bytes = extras.shard_heads * sizeof(struct shard_head);

	if (extras.change_count_bits < direct->view.shard_bits || extras.change_count_bits >= 32 ||
	    extras.shard_heads > UINT32_C(1) << direct->view.shard_bits ||
	    heads_at + heads_bytes > length)
		return fail_malformed_reply();
	for (uint32_t i = 0; i < segments; i++)
		direct->nonces[i].nonce = load_u64(bytes + sizeof(extras) + i * sizeof(uint64_t));
	memcpy(direct->heads, bytes + heads_at, heads_bytes);
	direct->change_count_bits = extras.change_count_bits;
	direct->recent = calloc((size_t)RECENT_SETS * RECENT_WAYS, sizeof(*direct->recent));
	if (direct->recent == NULL)
		return fail_memory();
	return attach(direct, extras.change_counts_key,
	              sizeof(uint32_t) << extras.change_count_bits, &direct->change_counts);
}

static int take_view(struct direct *direct, const uint8_t *frame)
{
	const struct view *view = &direct->view;
	const size_t view_end = sizeof(struct frame) + sizeof(*view);
	int status = attach(direct, view->table_key, sizeof(struct shard) << view->shard_bits,
	                    &direct->table);

	if (status == RPKV_OK)
		status = attach(direct, view->pool_key,
		                layout_root_bytes(view->super.segment_count), &direct->pool);
	if (status != RPKV_OK)
		return status;

	const bool mapped = direct->pool->mapped != NULL;

	direct->nonces = calloc(direct->segment_count, sizeof(*direct->nonces));
	if (!mapped)
		direct->heads = calloc((size_t)1 << view->shard_bits, sizeof(*direct->heads));
	if (direct->nonces == NULL || (!mapped && direct->heads == NULL))
		return fail_memory();
	return take_extras(direct, frame + view_end, frame_at(frame).length - view_end);
}

int direct_attach(struct direct *direct, struct link *link, const uint8_t *frame)
{
	struct view *view = &direct->view;

	if (!frame_payload(frame, view, sizeof(*view)) ||
	    superblock_check(&view->super) != RPKV_OK || view->shard_bits == 0 ||
	    view->shard_bits > MOST_SHARD_BITS)
		return fail_malformed_reply();
	direct->link = link;
	direct->segment_count = superblock_all_segments(&view->super);

	const int status = take_view(direct, frame);

	if (status != RPKV_OK)
		direct_detach(direct);
	return status;
}

void direct_detach(struct direct *direct)
{
	struct window *const windows[] = {direct->table, direct->pool, direct->change_counts};

	for (size_t i = 0; i < COUNT_OF(windows); i++)
		if (windows[i] != NULL)
			direct->link->transport->one_sided->detach(direct->link, windows[i]);
	free(direct->nonces);
	free(direct->heads);
	free(direct->recent);
	*direct = (struct direct){0};
}

uint64_t direct_record_offset(const struct direct *direct, uint64_t slot)
{
	const struct superblock *super = &direct->view.super;

	return superblock_segment_offset(super, slot_segment(slot)) - super->root_offset +
	       slot_offset(slot);
}

uint64_t direct_nonce_offset(const struct direct *direct, uint32_t segment)
{
	const struct superblock *super = &direct->view.super;

	return superblock_meta_slot_offset(super, FIRST_DESCRIPTOR_META_SLOT + segment, 0) -
	       super->root_offset + offsetof(struct descriptor, nonce);
}

void direct_learn_nonce(struct direct *direct, uint32_t segment, uint64_t nonce)
{
	if (direct->nonces[segment].nonce != nonce)
		direct->nonces[segment] = (struct known_nonce){nonce, ++direct->learned_nonces};
}

/* Each engine changes the epoch before anything else. */
bool direct_is_current(const struct direct *direct)
{
	const struct superblock *super = &direct->view.super;

	return direct->pool->mapped == NULL ||
	       load_u64(direct->pool->mapped + superblock_notice_offset(super) -
	                super->root_offset + offsetof(struct runtime_info, epoch)) ==
	               direct->view.epoch;
}

static struct recent_key *set_of(const struct direct *direct, uint64_t hash)
{
	return &direct->recent[hash % RECENT_SETS * RECENT_WAYS];
}

struct recent_key direct_recall_key(const struct direct *direct, uint64_t hash)
{
	for (size_t way = 0; direct->recent != NULL && way < RECENT_WAYS; way++)
		if (set_of(direct, hash)[way].hash == hash)
			return set_of(direct, hash)[way];
	return (struct recent_key){0};
}

/* It goes to the front of its set, and the entry that was read longest ago falls out. */
void direct_remember_key(struct direct *direct, struct recent_key key)
{
	struct recent_key *set = set_of(direct, key.hash);
	size_t way = 0;

	while (way < RECENT_WAYS - 1 && set[way].hash != key.hash)
		way++;
	memmove(set + 1, set, way * sizeof(*set));
	set[0] = key;
}
