/* What a long command tells on standard error: damage always, and progress on a terminal. */
#ifndef TOOLS_KVCLI_PROGRESS_H
#define TOOLS_KVCLI_PROGRESS_H

#include "rpkv.h"

#define FRACTION_UNKNOWN (-1.0)

struct progress {
	const char *label; /* what is counted: "keys copied" */
	uint64_t done;
	uint64_t damaged;
	uint64_t next_draw_ns; /* NEVER if standard error is no terminal */
	bool drawn;
};

struct progress progress_start(const char *label);
void progress_update(struct progress *progress, uint64_t done, double fraction);

/* Call it before any message, and at the end. */
void progress_erase(struct progress *progress);

/* Its context is a struct progress. */
rpkv_observer progress_observe;

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

#endif
