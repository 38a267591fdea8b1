#include "tools/kvbench/runner.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "kv/base/clock.h"
#include "tools/common/program.h"
#include "tools/kvbench/ycsb/sweep.h"

struct run {
	struct job job;
	struct progress_printer *printer; /* NULL without -s */
	pthread_rwlock_t gate;            /* held for writing until every thread exists */
	void (*work)(struct worker *worker, uint64_t deadline_ns);
	uint64_t deadline_ns;
	bool cancelled;
};

struct thread {
	pthread_t id;
	struct run *run;
	struct worker *worker;
	void *handle; /* the worker's */
};

static int check_store(const struct run *run, void *handle, struct store_description *store)
{
	const uint64_t record_bytes = workload_record_bytes(run->job.workload);
	const int status = run->job.driver->describe(handle, store);

	if (status == RPKV_OK && record_bytes > store->max_value)
		return fail(RPKV_INVALID,
		            "a record has %" PRIu64 " bytes and the store's limit is %" PRIu64
		            "; lower fieldcount or fieldlength, or make a pool with "
		            "'kvcli create --max-value SIZE'",
		            record_bytes, store->max_value);
	return status;
}

static int read_every_record(const struct job *job, void *handle)
{
	const struct workload *workload = job->workload;
	int status = RPKV_OK;

	for (uint64_t i = 0; i < workload->insert_count && status == RPKV_OK; i++) {
		struct key_name key;
		const void *value;
		size_t length;

		key_name_format(&key, workload, workload->insert_start + i);
		status = job->driver->read(handle, key.text, key.length, &value, &length);
	}
	return status == RPKV_OK
	               ? RPKV_OK
	               : fail(RPKV_IO, "--warm could not read every record: %s", rpkv_errmsg());
}

static int open_worker(const struct run *run, uint64_t index, struct store_description *store,
                       struct thread *thread)
{
	const bool first = index == 0;
	void *handle;
	int status = run->job.driver->open(
		run->job.settings, first && run->job.workload->phase == PHASE_LOAD, &handle);

	if (status != RPKV_OK)
		return status;
	if (first)
		status = check_store(run, handle, store);
	if (status == RPKV_OK && run->job.settings->warm && run->job.workload->phase == PHASE_RUN)
		status = read_every_record(&run->job, handle);
	if (status == RPKV_OK)
		status = worker_create(&run->job, handle, index, &thread->worker);
	thread->handle = handle;
	if (status != RPKV_OK)
		run->job.driver->close(handle);
	return status;
}

static void *thread_main(void *argument)
{
	const struct thread *thread = argument;
	struct run *run = thread->run;

	pthread_rwlock_rdlock(&run->gate);
	pthread_rwlock_unlock(&run->gate);
	if (!run->cancelled)
		run->work(thread->worker, run->deadline_ns);
	return NULL;
}

static void print_progress(const struct run *run, const struct thread *threads, uint64_t began_ns)
{
	for (size_t i = 0; i < run->job.workload->thread_count; i++)
		progress_collect(run->printer, worker_progress(threads[i].worker));
	progress_print(run->printer, run->job.workload, clock_now_ns() - began_ns);
}

static void join_with_progress(const struct run *run, const struct thread *threads,
                               uint64_t began_ns)
{
	const struct workload *workload = run->job.workload;
	struct timespec next;

	clock_gettime(CLOCK_REALTIME, &next);
	for (size_t joined = 0; joined < workload->thread_count;) {
		next.tv_sec += (time_t)workload->status_seconds;
		while (joined < workload->thread_count &&
		       pthread_timedjoin_np(threads[joined].id, NULL, &next) == 0)
			joined++;
		print_progress(run, threads, began_ns);
	}
}

/* A `limit_ns` of 0 is no limit. */
static int run_threads(struct run *run, struct thread *threads, uint64_t limit_ns,
                       uint64_t *elapsed_ns)
{
	size_t started = 0;
	int status = RPKV_OK;

	pthread_rwlock_wrlock(&run->gate);
	for (; started < run->job.workload->thread_count; started++) {
		threads[started].run = run;
		errno = pthread_create(&threads[started].id, NULL, thread_main, &threads[started]);
		if (errno != 0) {
			status = fail_errno("cannot start thread %zu; ask for fewer", started + 1);
			run->cancelled = true;
			break;
		}
	}

	if (run->printer != NULL && status == RPKV_OK)
		progress_print(run->printer, run->job.workload, 0);

	const uint64_t began_ns = clock_now_ns();

	run->deadline_ns = limit_ns == 0 ? NEVER : began_ns + limit_ns;
	pthread_rwlock_unlock(&run->gate);
	if (run->printer != NULL && status == RPKV_OK)
		join_with_progress(run, threads, began_ns);
	else
		for (size_t i = 0; i < started; i++)
			pthread_join(threads[i].id, NULL);
	*elapsed_ns = clock_now_ns() - began_ns;
	return status;
}

/* The run then meets no page that this process has yet to map, and no first lease. */
static int warm_up(const struct run *run, struct thread *threads)
{
	struct run rehearsal = {
		.job = run->job, .gate = PTHREAD_RWLOCK_INITIALIZER, .work = worker_warm_up};
	uint64_t elapsed_ns;
	int status = run_threads(&rehearsal, threads, run->job.settings->warmup_ms * NS_PER_MS,
	                         &elapsed_ns);

	for (size_t i = 0; i < run->job.workload->thread_count && status == RPKV_OK; i++) {
		const char *failure = worker_measurements(threads[i].worker)->first_failure;

		if (*failure != '\0')
			status = fail(RPKV_IO, "the warm-up failed in %s", failure);
	}
	return status;
}

/* 0 if there is no server, or no answer. */
static uint64_t server_cpu_ns(const struct run *run, void *handle)
{
	struct store_description store = {0};

	return run->job.driver->describe(handle, &store) == RPKV_OK ? store.cpu_ns : 0;
}

static int run_and_count_cpu(struct run *run, struct thread *threads, struct run_result *result)
{
	const uint64_t server_before_ns = server_cpu_ns(run, threads[0].handle);
	const uint64_t client_before_ns = clock_cpu_ns();
	const int status = run_threads(run, threads, run->job.workload->max_seconds * NS_PER_S,
	                               &result->elapsed_ns);

	result->client_cpu_ns = clock_cpu_ns() - client_before_ns;
	/* After a failure, asking could cost another timeout. */
	if (status != RPKV_OK || server_before_ns == 0 || run->job.keys.space->abandoned)
		return status;

	const uint64_t server_after_ns = server_cpu_ns(run, threads[0].handle);

	result->knows_server_cpu = server_after_ns >= server_before_ns;
	if (result->knows_server_cpu)
		result->server_cpu_ns = server_after_ns - server_before_ns;
	return RPKV_OK;
}

static int run_workers(struct run *run, struct thread *threads, struct run_result *result)
{
	const uint64_t count = run->job.workload->thread_count;
	int status = RPKV_OK;

	program_raise_descriptor_limit();
	for (size_t i = 0; i < count && status == RPKV_OK; i++)
		status = open_worker(run, i, &result->store, &threads[i]);
	if (status == RPKV_OK && run->job.settings->warmup_ms > 0 &&
	    run->job.workload->phase == PHASE_RUN)
		status = warm_up(run, threads);
	if (status == RPKV_OK)
		status = run_and_count_cpu(run, threads, result);
	for (size_t i = 0; i < count && status == RPKV_OK; i++)
		measurements_merge(&result->measured, worker_measurements(threads[i].worker));
	if (status == RPKV_OK && run->job.verifier != NULL && !run->job.keys.space->abandoned)
		sweep_records(&run->job, threads[0].handle, &result->measured);
	for (size_t i = 0; i < count; i++)
		worker_destroy(threads[i].worker);
	return status;
}

int runner_run(const struct driver *driver, const struct store_settings *settings,
               const struct workload *workload, struct run_result *result)
{
	struct run run = {
		.job = {.driver = driver, .settings = settings, .workload = workload},
		.gate = PTHREAD_RWLOCK_INITIALIZER,
		.work = worker_run,
	};
	struct key_space *space = aligned_alloc(_Alignof(struct key_space), sizeof(*space));
	struct thread *threads = calloc(workload->thread_count, sizeof(*threads));
	int status = workload->verify ? verifier_create(&run.job.verifier) : RPKV_OK;

	if (workload->status)
		run.printer = calloc(1, sizeof(*run.printer));
	if (space == NULL || threads == NULL || (workload->status && run.printer == NULL)) {
		status = fail_memory();
	} else if (status == RPKV_OK) {
		key_space_init(space, workload);
		key_chooser_init(&run.job.keys, workload, space);
		status = run_workers(&run, threads, result);
	}
	verifier_destroy(run.job.verifier);
	free(run.printer);
	free(threads);
	free(space);
	return status;
}
