#include "tools/kvcli/commands/load_warnings.h"

#include <inttypes.h>
#include <stdio.h>

#include "kv/base/clock.h"
#include "tools/common/program.h"
#include "tools/kvcli/progress.h"

/* As seconds these are the years 2001 and 5138; as milliseconds, 1970 and 1973. */
#define FEWEST_SECONDS UINT64_C(1000000000)
#define MOST_SECONDS UINT64_C(100000000000)

static void add(struct tally *tally, uint64_t line)
{
	if (tally->count++ == 0)
		tally->first_line = line;
}

void load_warnings_note(struct load_warnings *warnings, const struct loaded_record *record,
                        bool is_lmdb_descriptor)
{
	const uint64_t expiry = record->expires_at_ms;

	if (expiry != 0 && expiry <= clock_wall_ms())
		add(&warnings->expired, record->line);
	if (expiry >= FEWEST_SECONDS && expiry < MOST_SECONDS)
		add(&warnings->in_seconds, record->line);
	if (is_lmdb_descriptor)
		add(&warnings->descriptors, record->line);
}

static void say_expired(const struct tally *expired, const struct tally *in_seconds)
{
	char remedy[160] = "to keep such a record, give a later \"expires_at_ms\" or none";

	if (in_seconds->count > 0)
		snprintf(remedy, sizeof(remedy),
		         "the time on line %" PRIu64 " looks like seconds, and \"expires_at_ms\" "
		         "takes milliseconds: multiply by 1000, and load again",
		         in_seconds->first_line);
	program_say("warning: %" PRIu64
	            " record%s had already expired and cannot be read, first on "
	            "line %" PRIu64 "; %s",
	            expired->count, plural(expired->count), expired->first_line, remedy);
}

void load_warnings_say(const struct load_warnings *warnings)
{
	const struct tally *descriptors = &warnings->descriptors;

	if (warnings->expired.count > 0)
		say_expired(&warnings->expired, &warnings->in_seconds);
	if (descriptors->count > 0)
		program_say(
			"warning: the dump has LMDB's directory of %" PRIu64 " named database%s, "
			"first on line %" PRIu64 ", and none of the data; list the names with "
			"'mdb_dump -l', and load each from 'mdb_dump -s NAME'",
			descriptors->count, plural(descriptors->count), descriptors->first_line);
}
