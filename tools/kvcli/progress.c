#include "tools/kvcli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "tools/common/program.h"

/* Also the delay before the first line, so that a short command shows none. */
#define REDRAW_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

struct progress progress_start(const char *label)
{
	return (struct progress){
		.label = label,
		.next_draw_ns = isatty(STDERR_FILENO) ? clock_now_ns() + REDRAW_NS : NEVER,
	};
}

void progress_update(struct progress *progress, uint64_t done, double fraction)
{
	progress->done = done;
	if (progress->next_draw_ns == NEVER || clock_now_ns() < progress->next_draw_ns)
		return;
	fprintf(stderr, ERASE_LINE "%s: %" PRIu64, progress->label, done);
	if (fraction >= 0)
		fprintf(stderr, " (%.0f%%)", fraction < 1 ? 100 * fraction : 100);
	progress->drawn = true;
	progress->next_draw_ns = clock_now_ns() + REDRAW_NS;
}

void progress_erase(struct progress *progress)
{
	if (progress->drawn)
		fputs(ERASE_LINE, stderr);
	progress->drawn = false;
}

void progress_observe(void *context, const rpkv_progress *news)
{
	struct progress *progress = context;
	char key[SHOWN_TEXT_BYTES];

	if (news->damage == NULL) {
		progress_update(progress, news->done, news->fraction);
		return;
	}
	progress->damaged++;
	progress_erase(progress);
	if (news->key == NULL)
		program_say("%s", news->damage);
	else
		program_say("key '%s': %s",
		            escape_bytes(news->key, news->key_len, key, sizeof(key)), news->damage);
}
