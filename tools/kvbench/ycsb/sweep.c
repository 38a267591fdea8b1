#include "tools/kvbench/ycsb/sweep.h"

#include "tools/kvbench/ycsb/records.h"

struct sweep {
	const struct job *job;
	void *handle;
	struct measurements *measured;
	bool stopped;
	bool answered;
	uint64_t key_number;
	uint64_t floor;
	struct key_name key;
};

static void on_read(void *context, const rpkv_result *result)
{
	struct sweep *sweep = context;
	enum fault fault = FAULT_TORN;

	sweep->answered = true;
	if (result->status == RPKV_OK || result->status == RPKV_NOT_FOUND)
		fault = verifier_judge(sweep->job->verifier, sweep->key_number, sweep->floor,
		                       result);
	else if (result->status != RPKV_CORRUPT)
		sweep->stopped = true;
	if (fault != FAULT_NONE)
		measurements_note_failure(sweep->measured, "the final check of", &sweep->key,
		                          rpkv_errmsg());
	if (sweep->stopped)
		return;
	sweep->measured->faults[fault]++;
	sweep->measured->swept++;
}

static void check_record(struct sweep *sweep)
{
	const struct driver *driver = sweep->job->driver;
	const struct key_name *key = &sweep->key;
	rpkv_result result = {0};

	key_name_format(&sweep->key, sweep->job->workload, sweep->key_number);
	sweep->answered = false;
	if (sweep->job->settings->depth == 1) {
		result.status = driver->read(sweep->handle, key->text, key->length, &result.value,
		                             &result.value_len);
	} else {
		result.status =
			driver->submit_read(sweep->handle, key->text, key->length, on_read, sweep);
		while (result.status == RPKV_OK && !sweep->answered)
			result.status = driver->poll(sweep->handle);
	}
	if (!sweep->answered)
		on_read(sweep, &result);
}

void sweep_records(const struct job *job, void *handle, struct measurements *measured)
{
	const struct workload *workload = job->workload;
	const uint64_t first = workload->phase == PHASE_LOAD ? workload->insert_start : 0;
	const uint64_t end = job->keys.space->next_insert;
	struct sweep sweep = {.job = job, .handle = handle, .measured = measured};

	for (uint64_t number = first; number < end && !sweep.stopped; number++) {
		const bool loaded = workload->phase == PHASE_RUN &&
		                    number - workload->insert_start < workload->insert_count;

		sweep.key_number = number;
		sweep.floor = verifier_floor(job->verifier, number);
		if (loaded || sweep.floor > 0)
			check_record(&sweep);
	}
}
