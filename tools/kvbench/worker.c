#include "tools/kvbench/worker.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/clock.h"
#include "tools/kvbench/records.h"

/* One operation in progress. A read-modify-write takes two steps, and the others one. */
struct request {
	struct worker *worker;
	struct request *next; /* in `idle` or `awaiting_write` */
	enum operation operation;
	bool failed;
	uint64_t key_number;
	uint64_t began_ns;
	uint64_t step_began_ns;
	struct key_name key;
};

struct worker {
	const struct workload *workload;
	const struct driver *driver;
	void *handle;
	bool pipelined;
	bool stopped;
	uint64_t remaining;
	uint64_t next_load_key;
	uint64_t now_ns; /* as of the last step that ended */
	size_t in_flight;
	struct request *idle;
	struct request *awaiting_write;
	double cumulative_weights[OPERATION_KINDS];
	struct rng rng;
	struct key_chooser keys;
	struct record_maker records;
	struct measurements measured;
	struct request requests[];
};

static void push(struct request **list, struct request *request)
{
	request->next = *list;
	*list = request;
}

static struct request *pop(struct request **list)
{
	struct request *request = *list;

	*list = request->next;
	return request;
}

/* An even split, with the remainder going to the first threads. */
static uint64_t share_of(const struct workload *workload, uint64_t index)
{
	const uint64_t total =
		workload->phase == PHASE_LOAD ? workload->insert_count : workload->operation_count;

	if (total == 0)
		return UINT64_MAX;
	return total / workload->thread_count + (index < total % workload->thread_count ? 1 : 0);
}

int worker_create(const struct driver *driver, void *handle, uint32_t depth,
                  const struct key_chooser *keys, uint64_t index, struct worker **created)
{
	const struct workload *workload = keys->workload;
	struct worker *worker = calloc(1, sizeof(*worker) + depth * sizeof(struct request));
	double weight = 0;

	if (worker == NULL)
		return fail_memory();
	random_fill(&worker->rng, sizeof(worker->rng));

	const int status = record_maker_init(&worker->records, workload, &worker->rng);

	if (status != RPKV_OK) {
		free(worker);
		return status;
	}
	worker->workload = workload;
	worker->driver = driver;
	worker->handle = handle;
	worker->pipelined = depth > 1;
	worker->remaining = share_of(workload, index);
	worker->next_load_key = workload->insert_start + index;
	worker->keys = *keys;
	for (size_t i = 0; i < OPERATION_KINDS; i++) {
		weight += workload->weights[i];
		worker->cumulative_weights[i] = weight;
	}
	for (size_t i = 0; i < depth; i++) {
		worker->requests[i].worker = worker;
		push(&worker->idle, &worker->requests[i]);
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
	return &worker->measured;
}

static void note_failure(struct worker *worker, const char *action, const struct key_name *key,
                         const char *cause)
{
	char *text = worker->measured.first_failure;

	if (*text != '\0')
		return;
	if (key == NULL)
		snprintf(text, ERROR_TEXT_BYTES, "%s: %s", action, cause);
	else
		snprintf(text, ERROR_TEXT_BYTES, "%s %.*s: %s", action, (int)key->length, key->text,
		         cause);
}

static void end_step(struct request *request, enum operation step, int status)
{
	struct worker *worker = request->worker;
	enum outcome outcome = OUTCOME_OK;

	worker->now_ns = clock_now_ns();
	worker->in_flight--;
	if (status != RPKV_OK) {
		outcome = status == RPKV_NOT_FOUND ? OUTCOME_NOT_FOUND : OUTCOME_ERROR;
		request->failed = true;
		note_failure(worker, step == OPERATION_READ ? "reading" : "writing", &request->key,
		             rpkv_errmsg());
		/* Other failures are not about one key, and each repeat could cost a timeout. */
		if (status != RPKV_NOT_FOUND && status != RPKV_CORRUPT)
			worker->stopped = true;
	}
	group_record(&worker->measured.groups[step], outcome,
	             worker->now_ns - request->step_began_ns);
}

static void end_operation(struct request *request)
{
	struct worker *worker = request->worker;

	if (request->operation == OPERATION_READ_MODIFY_WRITE)
		group_record(&worker->measured.groups[OPERATION_READ_MODIFY_WRITE],
		             request->failed ? OUTCOME_ERROR : OUTCOME_OK,
		             worker->now_ns - request->began_ns);
	if (request->operation == OPERATION_INSERT && worker->workload->phase == PHASE_RUN)
		key_space_finish_insert(worker->keys.space, request->key_number);
	worker->measured.operations++;
	if (request->failed)
		worker->measured.failed_operations++;
	push(&worker->idle, request);
}

static void verify(struct request *request, const rpkv_result *result)
{
	struct worker *worker = request->worker;
	enum outcome outcome = result->status == RPKV_OK ? OUTCOME_OK : OUTCOME_ERROR;

	if (outcome == OUTCOME_OK &&
	    !record_is_intact(&worker->records, &request->key, result->value, result->value_len)) {
		outcome = OUTCOME_UNEXPECTED_STATE;
		request->failed = true;
		note_failure(worker, "verifying", &request->key,
		             "the value is wrong; the load needs dataintegrity=true and the same "
		             "fields too");
	}
	group_record(&worker->measured.groups[GROUP_VERIFY], outcome,
	             clock_now_ns() - worker->now_ns);
}

static void on_read(void *context, const rpkv_result *result)
{
	struct request *request = context;
	struct worker *worker = request->worker;

	end_step(request, OPERATION_READ, result->status);
	if (worker->workload->data_integrity)
		verify(request, result);
	/* The write is left to the main loop, which may poll when the queue is full. */
	if (request->operation == OPERATION_READ_MODIFY_WRITE && !worker->stopped)
		push(&worker->awaiting_write, request);
	else
		end_operation(request);
}

static void on_write(void *context, const rpkv_result *result)
{
	struct request *request = context;

	end_step(request,
	         request->operation == OPERATION_INSERT ? OPERATION_INSERT : OPERATION_UPDATE,
	         result->status);
	end_operation(request);
}

/* False if the handle is past use, so that no more callbacks will come. */
static bool await_callback(struct worker *worker)
{
	if (worker->driver->poll(worker->handle) == RPKV_OK)
		return true;
	note_failure(worker, "waiting for replies", NULL, rpkv_errmsg());
	worker->stopped = true;
	return false;
}

static void begin_step(struct request *request)
{
	request->worker->in_flight++;
	request->step_began_ns = clock_now_ns();
}

static void issue_read(struct worker *worker, struct request *request)
{
	const struct driver *driver = worker->driver;
	const struct key_name *key = &request->key;
	rpkv_result result = {0};

	begin_step(request);
	request->began_ns = request->step_began_ns;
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

static void issue_write(struct worker *worker, struct request *request)
{
	const struct driver *driver = worker->driver;
	const struct key_name *key = &request->key;
	rpkv_result result = {0};
	size_t length;
	const char *value = record_make(&worker->records, key, &worker->rng, &length);

	begin_step(request);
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

static enum operation choose_operation(struct worker *worker)
{
	const double *cumulative = worker->cumulative_weights;
	const double drawn = rng_unit(&worker->rng) * cumulative[OPERATION_KINDS - 1];
	unsigned operation = 0;

	/* Counted rather than searched: the branch could not be predicted. */
	for (size_t i = 0; i < OPERATION_KINDS - 1; i++)
		operation += drawn >= cumulative[i];
	return (enum operation)operation;
}

/*
 * The window fills when some thread's insert is stuck. It may be one of this thread's own, hence
 * the polling; and a thread whose handle broke never finishes its inserts, hence the giving up.
 */
static bool await_insert_window(struct worker *worker, uint64_t number)
{
	const struct key_space *space = worker->keys.space;

	while (!key_space_fits_insert(space, number)) {
		if (space->abandoned || (worker->in_flight > 0 && !await_callback(worker))) {
			worker->stopped = true;
			return false;
		}
		sched_yield();
	}
	return true;
}

/* False if the worker had to stop instead. */
static bool choose_request(struct worker *worker, struct request *request)
{
	if (worker->workload->phase == PHASE_LOAD) {
		/* Threads interleave, so that they need no shared counter. */
		request->operation = OPERATION_INSERT;
		request->key_number = worker->next_load_key;
		worker->next_load_key += worker->workload->thread_count;
		return true;
	}
	request->operation = choose_operation(worker);
	if (request->operation != OPERATION_INSERT) {
		request->key_number = key_chooser_next(&worker->keys, &worker->rng);
		return true;
	}
	request->key_number = key_space_claim_insert(worker->keys.space);
	return await_insert_window(worker, request->key_number);
}

static void begin_operation(struct worker *worker)
{
	struct request *request = pop(&worker->idle);

	if (!choose_request(worker, request))
		return;
	worker->remaining--;
	request->failed = false;
	key_name_format(&request->key, worker->workload, request->key_number);
	if (request->operation == OPERATION_INSERT || request->operation == OPERATION_UPDATE)
		issue_write(worker, request);
	else
		issue_read(worker, request);
}

void worker_run(struct worker *worker, uint64_t deadline_ns)
{
	for (;;) {
		const bool wants_more =
			worker->remaining > 0 && !worker->stopped && worker->now_ns < deadline_ns;

		if (worker->awaiting_write != NULL)
			issue_write(worker, pop(&worker->awaiting_write));
		else if (wants_more && worker->idle != NULL)
			begin_operation(worker);
		else if (worker->in_flight == 0 || !await_callback(worker))
			break;
	}
	if (worker->stopped)
		worker->keys.space->abandoned = true;
	else if (worker->driver->finish(worker->handle) != RPKV_OK)
		note_failure(worker, "the final sync", NULL, rpkv_errmsg());
	worker->driver->count_paths(worker->handle, &worker->measured.paths);
}
