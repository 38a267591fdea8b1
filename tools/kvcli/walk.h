/* A pass over a store that names each damaged record and goes on. */
#ifndef TOOLS_KVCLI_WALK_H
#define TOOLS_KVCLI_WALK_H

#include "rpkv.h"
#include "tools/kvcli/progress.h"

struct walk {
	const char *prefix;
	const rpkv_range *range; /* in its place, for a walk in order; or NULL */
	unsigned cursor_flags;
	uint64_t expected_keys; /* 0 if that is not known */
	int (*visit)(struct walk *walk, const rpkv_item *item);
	void *context;
	struct progress progress;
};

/* Damage alone is still RPKV_OK, so that the caller can complete its output. */
int walk_run(struct walk *walk, rpkv *db);

/* RPKV_CORRUPT, with the remedy, if the walk met damage. */
int walk_verdict(const struct walk *walk);

#endif
