/* Records that load takes, but that are probably not what the user meant to load. */
#ifndef TOOLS_KVCLI_COMMANDS_LOAD_WARNINGS_H
#define TOOLS_KVCLI_COMMANDS_LOAD_WARNINGS_H

#include <stdbool.h>

#include "tools/kvcli/formats/formats.h"

struct tally {
	uint64_t count;
	uint64_t first_line;
};

/* Zeroed, it has none. */
struct load_warnings {
	struct tally expired;
	struct tally in_seconds; /* those of the expired whose time would make sense as seconds */
	struct tally descriptors;
};

void load_warnings_note(struct load_warnings *warnings, const struct loaded_record *record,
                        bool is_lmdb_descriptor);

/* One line on standard error for each kind that was met. */
void load_warnings_say(const struct load_warnings *warnings);

#endif
