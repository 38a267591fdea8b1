#include "kv/base/parallel.h"

#include <sched.h>

#include "kv/base/bytes.h"
#include "kv/base/worker.h"

struct part {
	void (*work)(void *context, uint32_t part);
	void *context;
	pthread_t thread;
	uint32_t number;
	bool has_thread;
};

uint32_t parallel_cores(void)
{
	cpu_set_t cores;

	if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
		return 1;
	return (uint32_t)min_u64((uint64_t)CPU_COUNT(&cores), MOST_PARTS);
}

static void *run_part(void *argument)
{
	const struct part *part = argument;

	part->work(part->context, part->number);
	return NULL;
}

void parallel_run(uint32_t parts, void (*work)(void *context, uint32_t part), void *context)
{
	struct part all[MOST_PARTS];

	for (uint32_t i = 0; i < parts; i++) {
		all[i] = (struct part){.work = work, .context = context, .number = i};
		all[i].has_thread = i > 0 && thread_start(&all[i].thread, run_part, &all[i]) == 0;
	}
	for (uint32_t i = 0; i < parts; i++) {
		if (all[i].has_thread)
			pthread_join(all[i].thread, NULL);
		else
			run_part(&all[i]);
	}
}
