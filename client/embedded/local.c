#include "client/embedded/local.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/engine/background.h"
#include "kv/engine/engine.h"
#include "kv/pool/watch.h"
#include "kv/session/session.h"

struct shared_store {
	LIST_ENTRY(shared_store) entry;
	struct stat file;
	enum pool_access access;
	uint32_t generation; /* a forked child must not mistake its parent's stores for its own */
	size_t handles;
	bool ready; /* false while one thread opens or closes it, and others wait */
	struct pool pool;
	struct store *store;
};

struct local {
	struct shared_store *shared;
	struct session session;
	struct commit_queue queue;
};

static struct lock registry_lock;
static LIST_HEAD(, shared_store) registry;

static void lock_registry(void)
{
	forks_hold();
	lock_acquire(&registry_lock);
}

static void unlock_registry(void)
{
	lock_release(&registry_lock);
	forks_resume();
}

static void unregister(struct shared_store *shared)
{
	lock_registry();
	LIST_REMOVE(shared, entry);
	unlock_registry();
	free(shared);
}

/* A rescue is shared with nobody. */
static bool is_shared_with(const struct shared_store *shared, const struct stat *file,
                           enum pool_access access)
{
	return is_same_file(&shared->file, file) && !is_inherited(shared->generation) &&
	       shared->access != POOL_SALVAGE && access != POOL_SALVAGE;
}

/* RPKV_BUSY while other handles are in the way. A new entry is not ready yet. */
static int find_or_register(const struct stat *file, enum pool_access access, const char *path,
                            struct shared_store **found, bool *is_new)
{
	int status = RPKV_OK;

	lock_registry();

	struct shared_store *shared = LIST_FIRST(&registry);

	while (shared != NULL && !is_shared_with(shared, file, access))
		shared = LIST_NEXT(shared, entry);
	*is_new = shared == NULL;
	if (shared == NULL && (shared = malloc(sizeof(*shared))) != NULL) {
		*shared = (struct shared_store){
			.file = *file, .access = access, .generation = fork_generation};
		LIST_INSERT_HEAD(&registry, shared, entry);
	}
	if (shared == NULL)
		status = fail_memory();
	else if (!*is_new && !shared->ready)
		status = fail(RPKV_BUSY, "another thread is still opening %s; raise the timeout",
		              path);
	else if (access == POOL_WRITE && shared->access != POOL_WRITE)
		status =
			fail(RPKV_BUSY,
		             "this process has %s open read-only; close those handles, or open the "
		             "one that writes first",
		             path);
	else
		shared->handles++;
	unlock_registry();
	*found = shared;
	return status;
}

/* RPKV_AGAIN: by the time that it was opened, the path named another file than the entry does. */
static int open_store(struct shared_store *shared, const char *path, uint64_t deadline_ns,
                      struct store_options options)
{
	int status = pool_open(path, shared->access, deadline_ns, &shared->pool);

	if (status == RPKV_OK && !is_same_file(&shared->pool.file, &shared->file))
		status = fail(RPKV_AGAIN, "%s keeps being replaced; open it once that is over",
		              path);
	if (status == RPKV_OK) {
		options.read_only = shared->access != POOL_WRITE;
		status = engine_open(&shared->pool.layout, options, &shared->store);
		if (status != RPKV_OK)
			error_set("%s: %s", path, rpkv_errmsg());
	}
	if (status != RPKV_OK) {
		pool_close(&shared->pool);
		unregister(shared);
		return status;
	}
	shared->store->was_left_open |= shared->pool.was_left_open;
	lock_registry();
	shared->ready = true;
	unlock_registry();
	return RPKV_OK;
}

static int acquire(const char *path, enum pool_access access, uint64_t deadline_ns,
                   struct store_options options, struct shared_store **shared)
{
	for (;; wait_until(clock_now_ns() + NS_PER_MS)) {
		struct stat file;
		bool is_new = false;

		if (stat(path, &file) != 0)
			return pool_fail_to_open(path) == RPKV_DENIED ? RPKV_DENIED : RPKV_IO;

		int status = find_or_register(&file, access, path, shared, &is_new);

		if (status == RPKV_OK && is_new)
			status = open_store(*shared, path, deadline_ns, options);
		if (status != (is_new ? RPKV_AGAIN : RPKV_BUSY))
			return status;
		if (clock_now_ns() >= deadline_ns)
			return RPKV_BUSY;
	}
}

static void release(struct shared_store *shared)
{
	lock_registry();

	const bool last = --shared->handles == 0;

	shared->ready = !last;
	unlock_registry();
	if (!last)
		return;
	background_stop(shared->store);
	/*
	 * Closing writes, which must neither fault nor land in what has been put in the pool's
	 * place.
	 */
	if (!is_inherited(shared->generation)) {
		const int cause = pool_check_file(&shared->pool, shared->store->epoch);

		if (cause != 0)
			store_note_result(shared->store, cause);
	}
	engine_close(shared->store);
	pool_close(&shared->pool);
	unregister(shared);
}

static int execute(struct local *local, const uint8_t *requests, size_t length)
{
	size_t consumed;
	const int status =
		session_execute(&local->session, &local->queue, requests, length, &consumed);

	commit_queue_drain(&local->queue);
	return status;
}

static void advance(rpkv *db, uint64_t until, uint64_t deadline_ns)
{
	(void)until;
	(void)deadline_ns;
	if (db->finished == db->tail)
		return;

	const struct op *last = op_at(db, db->tail - 1);
	const uint8_t *requests = op_request(db, op_at(db, db->finished));
	size_t offset = buffer_length(db->results);
	const int status =
		execute(db->state, requests,
	                (size_t)(op_request(db, last) + last->request_length - requests));

	while (offset < buffer_length(db->results)) {
		const struct frame reply = frame_at(buffer_data(db->results) + offset);

		db->counters.embedded_writes += reply.type == FRAME_WRITE;
		db->counters.embedded_gets += reply.type == FRAME_GET;
		handle_answer(db, reply);
		offset += reply.length;
	}
	/* Only a lack of memory stops execution, and the rest did not run. */
	for (; db->finished < db->tail; db->finished++) {
		struct op *op = op_at(db, db->finished);

		op->status = status;
		snprintf(db->failure_text, sizeof(db->failure_text), "%s", rpkv_errmsg());
		if (op->kind == OP_APPEND)
			handle_fail_appends(db, db->finished, status);
	}
}

static bool get_at_once(rpkv *db, const void *key, size_t key_len)
{
	struct session *session = &((struct local *)db->state)->session;
	const struct key wanted = key_of(key, key_len, session->store->seed);

	table_prefetch(&session->store->table, wanted.hash);
	if (session_get(session, &wanted, (struct destination){0}) != RPKV_OK)
		return false;
	db->counters.embedded_gets++;
	return true;
}

static uint64_t watch(rpkv *db)
{
	return db->finished < db->tail ? 0 : NEVER;
}

static void close_local(rpkv *db)
{
	struct local *local = db->state;

	session_close(&local->session);
	commit_queue_close(&local->queue);
	release(local->shared);
	free(local);
}

static void announce_change(void *db)
{
	eventfd_write(((const rpkv *)db)->change_fd, 1);
}

static int greet(rpkv *db)
{
	struct hello hello = {0};

	random_fill(&hello.handle_id, sizeof(hello.handle_id));
	hello.handle_id |= 1;

	int status = handle_greet(db, hello, &db->requests);

	if (status == RPKV_OK)
		status = execute(db->state, buffer_data(&db->requests),
		                 buffer_length(&db->requests));
	if (status == RPKV_OK)
		status = handle_welcome(db, buffer_data(db->results));
	buffer_clear(&db->requests);
	buffer_clear(db->results);
	return status;
}

int local_open(rpkv *db, const char *path, const struct store_options *rescue)
{
	static const struct backend backend = {.advance = advance,
	                                       .watch = watch,
	                                       .close = close_local,
	                                       .get_at_once = get_at_once,
	                                       .in_process = true};
	const uint64_t deadline_ns = clock_now_ns() + db->options.timeout_ms * NS_PER_MS;
	struct local *local = calloc(1, sizeof(*local));
	int status = local == NULL ? fail_memory() : RPKV_OK;

	if (status == RPKV_OK && db->options.create)
		status = pool_create_if_missing(path, handle_create_options(&db->options),
		                                deadline_ns, &(bool){false});
	if (status == RPKV_OK && rescue != NULL)
		status = acquire(path, POOL_SALVAGE, deadline_ns, *rescue, &local->shared);
	else if (status == RPKV_OK)
		status = acquire(
			path, db->options.read_only ? POOL_READ : POOL_WRITE, deadline_ns,
			(struct store_options){.opens_in_parallel = db->options.background_thread},
			&local->shared);
	if (status != RPKV_OK) {
		free(local);
		return status;
	}

	const struct medium *medium = &local->shared->pool.medium;
	const struct session_host host = {
		.medium = medium,
		.embedded = true,
		.builds_records = true,
		.access.context = db,
		.wake = announce_change,
		.apm_refusal = medium->kind == RPKV_MEDIUM_FILE ? APM_NEEDS_MEMORY : NULL,
	};

	session_open(&local->session, local->shared->store, &host);
	commit_queue_open(&local->queue, local->shared->store);
	db->backend = &backend;
	db->state = local;
	db->results = &local->session.out;
	status = greet(db);
	if (status == RPKV_OK && db->options.background_thread)
		background_start(local->shared->store);
	return status;
}
