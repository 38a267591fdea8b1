#include "tools/kvbench/worker.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "tools/kvbench/measure/meter.h"
#include "tools/kvbench/measure/schedule.h"
#include "tools/kvbench/ycsb/records.h"
#include "tools/kvbench/ycsb/share.h"

/* One operation in progress. A read-modify-write takes two steps, and the others one. */
struct request {
	struct worker *worker;
	SLIST_ENTRY(request) entry; /* in one of the worker's lists */
	enum operation operation;
	bool failed;
	bool synced; /* its read is a second try */
	uint64_t key_number;
	struct timing timing;
	uint64_t began_ns;
	uint64_t step_began_ns;
	uint64_t version_floor;
	struct tracked_write write;
	struct key_name key;
};

SLIST_HEAD(request_list, request);

struct worker {
	const struct job *job;
	const struct workload *workload;
	const struct driver *driver;
	void *handle;
	uint64_t index;
	bool pipelined;
	bool stopped;
	size_t in_flight;
	struct request_list idle;
	struct request_list awaiting_write;
	struct request_list awaiting_sync;
	struct rng rng;
	struct share share;
	struct schedule schedule;
	struct record_maker records;
	struct meter meter;
	rpkv_handle_counters warmup_paths;
	struct request requests[];
};

static struct request *pop(struct request_list *list)
{
	struct request *request = SLIST_FIRST(list);

	SLIST_REMOVE_HEAD(list, entry);
	return request;
}

int worker_create(const struct job *job, void *handle, uint64_t index, struct worker **created)
{
	const struct workload *workload = job->workload;
	const uint32_t depth = job->settings->depth;
	struct worker *worker = calloc(1, sizeof(*worker) + depth * sizeof(struct request));

	if (worker == NULL)
		return fail_memory();
	random_fill(&worker->rng, sizeof(worker->rng));
	if (workload->seed != 0) {
		worker->rng.state = workload->seed;
		worker->rng.state = rng_next(&worker->rng) + 2 * index + workload->phase;
		worker->rng.state = rng_next(&worker->rng);
	}

	struct record_maker *records = &worker->records;
	const bool lends = job->settings->own_buffers && job->driver->register_values != NULL;
	int status = record_maker_init(records, workload, lends ? depth : 1, &worker->rng);

	if (status == RPKV_OK && lends)
		status = job->driver->register_values(handle, records->bytes, records->length);
	/* The first scan sorts the keys, which is no part of a run. */
	if (status == RPKV_OK && (workload->ordered || (workload->phase == PHASE_RUN &&
	                                                workload->weights[OPERATION_SCAN] > 0)))
		status = job->driver->scan != NULL ? job->driver->scan(handle, "", 0, 1)
		                                   : fail_no_order();
	if (status != RPKV_OK) {
		record_maker_free(records);
		free(worker);
		return status;
	}
	worker->workload = workload;
	worker->job = job;
	worker->driver = job->driver;
	worker->handle = handle;
	worker->pipelined = depth > 1;
	worker->index = index;
	share_init(&worker->share, &job->keys, index);
	meter_init(&worker->meter, workload, worker->pipelined);
	for (size_t i = 0; i < depth; i++) {
		worker->requests[i].worker = worker;
		SLIST_INSERT_HEAD(&worker->idle, &worker->requests[i], entry);
	}
	*created = worker;
	return RPKV_OK;
}

void worker_destroy(struct worker *worker)
{
	if (worker == NULL)
		return;
	worker->driver->close(worker->handle);
	record_maker_free(&worker->records);
	free(worker);
}

const struct measurements *worker_measurements(const struct worker *worker)
{
	return &worker->meter.measured;
}

struct progress *worker_progress(struct worker *worker)
{
	return &worker->meter.progress;
}

static void note_failure(struct worker *worker, const char *action, const struct key_name *key)
{
	measurements_note_failure(&worker->meter.measured, action, key, rpkv_errmsg());
}

static enum outcome fail_step(struct request *request, enum operation step, int status)
{
	request->failed = true;
	note_failure(request->worker,
	             step == OPERATION_READ || step == OPERATION_SCAN ? "reading" : "writing",
	             &request->key);
	/* Other failures are not about one key, and each repeat could cost a timeout. */
	if (status != RPKV_NOT_FOUND && status != RPKV_CORRUPT)
		request->worker->stopped = true;
	return status == RPKV_NOT_FOUND ? OUTCOME_NOT_FOUND : OUTCOME_ERROR;
}

static inline void end_step(struct request *request, enum operation step, int status)
{
	meter_end(&request->worker->meter, step,
	          status == RPKV_OK ? OUTCOME_OK : fail_step(request, step, status),
	          &request->timing, request->step_began_ns);
}

static inline void end_operation(struct request *request)
{
	struct worker *worker = request->worker;

	if (request->operation == OPERATION_READ_MODIFY_WRITE)
		meter_record(&worker->meter, OPERATION_READ_MODIFY_WRITE,
		             request->failed ? OUTCOME_ERROR : OUTCOME_OK, &request->timing,
		             request->began_ns);
	if (request->operation == OPERATION_INSERT && worker->workload->phase == PHASE_RUN)
		key_space_finish_insert(worker->share.keys.space, request->key_number);
	meter_count_operation(&worker->meter, request->failed);
	SLIST_INSERT_HEAD(&worker->idle, request, entry);
}

/* If it is not, rpkv_errmsg() says why. */
static bool value_is_right(const struct request *request, const rpkv_result *result)
{
	struct worker *worker = request->worker;

	if (worker->workload->verify) {
		const enum fault fault = verifier_judge(worker->job->verifier, request->key_number,
		                                        request->version_floor, result);

		worker->meter.measured.faults[fault]++;
		return fault == FAULT_NONE;
	}
	if (result->status == RPKV_OK &&
	    record_is_intact(&worker->records, &request->key, result->value, result->value_len))
		return true;
	(void)fail(RPKV_CORRUPT,
	           "the value is wrong; the load needs dataintegrity=true and the same fields too");
	return false;
}

static void verify(struct request *request, const rpkv_result *result)
{
	struct meter *meter = &request->worker->meter;
	enum outcome outcome = result->status == RPKV_OK ? OUTCOME_OK : OUTCOME_ERROR;

	if ((result->status == RPKV_OK || result->status == RPKV_NOT_FOUND) &&
	    !value_is_right(request, result)) {
		if (result->status == RPKV_OK)
			outcome = OUTCOME_UNEXPECTED_STATE;
		request->failed = true;
		note_failure(request->worker, "verifying", &request->key);
	}
	meter_end(meter, GROUP_VERIFY, outcome, &(struct timing){.timed = request->timing.timed},
	          meter->now_ns);
}

static inline void on_read(void *context, const rpkv_result *result)
{
	struct request *request = context;
	struct worker *worker = request->worker;

	worker->in_flight--;
	/* Another handle's append is sure to be visible only after this handle syncs. */
	if (result->status == RPKV_NOT_FOUND && worker->job->settings->append && !request->synced &&
	    request->key_number >= worker->workload->record_count) {
		SLIST_INSERT_HEAD(&worker->awaiting_sync, request, entry);
		return;
	}
	end_step(request, OPERATION_READ, result->status);
	if (worker->workload->data_integrity || worker->workload->verify)
		verify(request, result);
	/* The write is left to the main loop, which may poll when the queue is full. */
	if (request->operation == OPERATION_READ_MODIFY_WRITE && !worker->stopped)
		SLIST_INSERT_HEAD(&worker->awaiting_write, request, entry);
	else
		end_operation(request);
}

static inline void on_write(void *context, const rpkv_result *result)
{
	struct request *request = context;
	struct worker *worker = request->worker;

	worker->in_flight--;
	end_step(request,
	         request->operation == OPERATION_INSERT ? OPERATION_INSERT : OPERATION_UPDATE,
	         result->status);
	if (worker->workload->verify)
		verifier_end_write(worker->job->verifier, request->key_number, &request->write,
		                   result->status == RPKV_OK);
	end_operation(request);
}

/* False if the handle is past use, so that no more callbacks will come. */
static bool take_replies(struct worker *worker, int (*poll)(void *handle))
{
	if (poll(worker->handle) == RPKV_OK)
		return true;
	note_failure(worker, "waiting for replies", NULL);
	worker->stopped = true;
	return false;
}

static bool await_callback(struct worker *worker)
{
	return take_replies(worker, worker->driver->poll);
}

static void issue_read(struct worker *worker, struct request *request)
{
	const struct driver *driver = worker->driver;
	const struct key_name *key = &request->key;
	rpkv_result result = {0};

	worker->in_flight++;
	if (worker->workload->verify)
		request->version_floor = verifier_floor(worker->job->verifier, request->key_number);
	if (!request->synced)
		request->began_ns = request->step_began_ns =
			meter_begin(&worker->meter, &request->timing);
	if (!worker->pipelined) {
		result.status = driver->read(worker->handle, key->text, key->length, &result.value,
		                             &result.value_len);
		on_read(request, &result);
		return;
	}
	do
		result.status = driver->submit_read(worker->handle, key->text, key->length, on_read,
		                                    request);
	while (result.status == RPKV_AGAIN && await_callback(worker));
	if (result.status != RPKV_OK)
		on_read(request, &result);
}

static void scan(struct worker *worker, struct request *request)
{
	const uint64_t count = share_scan_length(&worker->share, &worker->rng);

	request->step_began_ns = meter_begin(&worker->meter, &request->timing);
	end_step(request, OPERATION_SCAN,
	         worker->driver->scan(worker->handle, request->key.text, request->key.length,
	                              count));
	end_operation(request);
}

static void issue_write(struct worker *worker, struct request *request)
{
	const struct driver *driver = worker->driver;
	const struct key_name *key = &request->key;
	rpkv_result result = {0};
	size_t length;
	char *value = record_make(&worker->records, (size_t)(request - worker->requests), key,
	                          &worker->rng, &length);

	worker->in_flight++;
	if (worker->workload->verify)
		result.status = verifier_begin_write(worker->job->verifier, request->key_number,
		                                     &request->write, value, length);
	request->step_began_ns = meter_begin(&worker->meter, &request->timing);
	if (result.status != RPKV_OK) {
		on_write(request, &result);
		return;
	}
	if (!worker->pipelined) {
		result.status =
			driver->write(worker->handle, key->text, key->length, value, length);
		on_write(request, &result);
		return;
	}
	do
		result.status = driver->submit_write(worker->handle, key->text, key->length, value,
		                                     length, on_write, request);
	while (result.status == RPKV_AGAIN && await_callback(worker));
	if (result.status != RPKV_OK)
		on_write(request, &result);
}

/*
 * The window fills when some thread's insert is stuck. It may be one of this thread's own, hence
 * the polling; and a thread whose handle broke never finishes its inserts, hence the giving up.
 */
static bool await_insert_window(struct worker *worker, uint64_t number)
{
	const struct key_space *space = worker->share.keys.space;

	while (!key_space_fits_insert(space, number)) {
		if (space->abandoned || (worker->in_flight > 0 && !await_callback(worker))) {
			worker->stopped = true;
			return false;
		}
		sched_yield();
	}
	return true;
}

static void begin_operation(struct worker *worker)
{
	struct request *request = pop(&worker->idle);

	request->operation = share_next(&worker->share, &worker->rng, &request->key_number);
	if (request->operation == OPERATION_INSERT && worker->workload->phase == PHASE_RUN &&
	    !await_insert_window(worker, request->key_number))
		return;
	request->failed = false;
	request->synced = false;
	request->timing.timed = meter_times_next(&worker->meter, &worker->rng);
	request->timing.due_ns = schedule_take(&worker->schedule);
	key_name_format(&request->key, worker->workload, request->key_number);
	if (request->operation == OPERATION_INSERT || request->operation == OPERATION_UPDATE)
		issue_write(worker, request);
	else if (request->operation == OPERATION_SCAN)
		scan(worker, request);
	else
		issue_read(worker, request);
}

/* Begins an operation if one is due, and otherwise passes time. False as for take_replies. */
static bool keep_schedule(struct worker *worker, uint64_t deadline_ns)
{
	if (worker->in_flight == 0)
		schedule_wait(&worker->schedule, deadline_ns);
	worker->meter.now_ns = clock_now_ns();
	if (worker->meter.now_ns >= deadline_ns)
		return true;
	if (worker->meter.now_ns >= worker->schedule.due_ns) {
		begin_operation(worker);
		return true;
	}

	/* Waiting for a reply could make the next operation late. */
	const bool looks = worker->driver->look != NULL &&
	                   worker->job->settings->options.wait != RPKV_WAIT_SLEEP;

	return take_replies(worker, looks ? worker->driver->look : worker->driver->poll);
}

static void sync_handle(struct worker *worker, const char *action)
{
	if (!worker->stopped && worker->driver->finish(worker->handle) != RPKV_OK) {
		note_failure(worker, action, NULL);
		worker->stopped = true;
	}
}

static void sync_and_read_again(struct worker *worker)
{
	struct request_list missed = worker->awaiting_sync;

	SLIST_INIT(&worker->awaiting_sync);
	sync_handle(worker, "a sync");
	while (!SLIST_EMPTY(&missed)) {
		SLIST_FIRST(&missed)->synced = true;
		issue_read(worker, pop(&missed));
	}
}

void worker_run(struct worker *worker, uint64_t deadline_ns)
{
	schedule_start(&worker->schedule, worker->workload, worker->index);
	worker->meter.now_ns = clock_now_ns();
	for (bool goes_on = true; goes_on;) {
		const bool may_begin = worker->share.remaining > 0 && !worker->stopped &&
		                       worker->meter.now_ns < deadline_ns &&
		                       !SLIST_EMPTY(&worker->idle) &&
		                       SLIST_EMPTY(&worker->awaiting_sync);

		if (!SLIST_EMPTY(&worker->awaiting_write))
			issue_write(worker, pop(&worker->awaiting_write));
		else if (may_begin && worker->schedule.due_ns == 0)
			begin_operation(worker);
		else if (may_begin)
			goes_on = keep_schedule(worker, deadline_ns);
		else if (!SLIST_EMPTY(&worker->awaiting_sync) && worker->in_flight == 0)
			sync_and_read_again(worker);
		else
			goes_on = worker->in_flight > 0 && await_callback(worker);
	}
	sync_handle(worker, "the final sync");
	if (worker->stopped)
		worker->share.keys.space->abandoned = true;
	worker->driver->count_paths(worker->handle, &worker->meter.measured.paths);
	paths_subtract(&worker->meter.measured.paths, &worker->warmup_paths);
}

void worker_warm_up(struct worker *worker, uint64_t deadline_ns)
{
	const uint64_t share = worker->share.remaining;

	worker->share.remaining = UINT64_MAX;
	worker_run(worker, deadline_ns);
	worker->share.remaining = share;
	if (worker->meter.measured.first_failure[0] != '\0')
		return;
	worker->warmup_paths = worker->meter.measured.paths;
	memset(&worker->meter, 0, sizeof(worker->meter));
	meter_init(&worker->meter, worker->workload, worker->pipelined);
}
