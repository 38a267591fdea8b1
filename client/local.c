/* The embedded backend: a session on a store in this process, which its handles share. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/handle.h"
#include "kv/pool.h"
#include "kv/session.h"

struct shared_store {
	struct shared_store *next;
	dev_t device;
	ino_t inode;
	pid_t process; /* a child of fork must not mistake its parent's stores for its own */
	size_t handles;
	bool ready; /* false while one thread opens or closes it, and others wait */
	struct pool pool;
	struct store *store;
};

struct local {
	struct shared_store *shared;
	struct session session;
	struct round round;
};

static struct lock registry_lock;
static struct shared_store *registry;

static void unregister(struct shared_store *shared)
{
	struct shared_store **link = &registry;

	lock_acquire(&registry_lock);
	while (*link != shared)
		link = &(*link)->next;
	*link = shared->next;
	lock_release(&registry_lock);
	free(shared);
}

/* RPKV_AGAIN while another thread opens or closes it. A new entry is not ready yet. */
static int find_or_register(const struct stat *file, struct shared_store **found, bool *is_new)
{
	int status = RPKV_OK;

	lock_acquire(&registry_lock);

	struct shared_store *shared = registry;

	while (shared != NULL && (shared->device != file->st_dev || shared->inode != file->st_ino ||
	                          shared->process != getpid()))
		shared = shared->next;
	*is_new = shared == NULL;
	if (shared == NULL && (shared = malloc(sizeof(*shared))) != NULL) {
		*shared = (struct shared_store){.next = registry,
		                                .device = file->st_dev,
		                                .inode = file->st_ino,
		                                .process = getpid()};
		registry = shared;
	}
	if (shared == NULL)
		status = fail_memory();
	else if (!*is_new && !shared->ready)
		status = RPKV_AGAIN;
	else
		shared->handles++;
	lock_release(&registry_lock);
	*found = shared;
	return status;
}

static int open_store(struct shared_store *shared, const char *path, uint64_t deadline_ns,
                      const struct store_options *rescue)
{
	int status = (rescue != NULL ? pool_open_to_salvage : pool_open)(path, deadline_ns,
	                                                                 &shared->pool);

	if (status == RPKV_OK) {
		status = store_open(&shared->pool.layout,
		                    rescue != NULL ? *rescue : (struct store_options){0},
		                    &shared->store);
		if (status != RPKV_OK) {
			error_set("%s: %s", path, rpkv_errmsg());
			pool_close(&shared->pool);
		}
	}
	if (status != RPKV_OK) {
		unregister(shared);
		return status;
	}
	lock_acquire(&registry_lock);
	shared->ready = true;
	lock_release(&registry_lock);
	return RPKV_OK;
}

static int acquire(const char *path, uint64_t deadline_ns, const struct store_options *rescue,
                   struct shared_store **shared)
{
	struct stat file = {0};
	bool is_new = false;
	int status;

	if (stat(path, &file) != 0)
		return pool_fail_to_open(path);
	/* A rescue is shared with nobody, so it goes by a name that no file has. */
	if (rescue != NULL)
		file = (struct stat){.st_dev = (dev_t)-1, .st_ino = (uintptr_t)rescue};
	while ((status = find_or_register(&file, shared, &is_new)) == RPKV_AGAIN) {
		if (clock_now_ns() >= deadline_ns)
			return fail(RPKV_BUSY,
			            "another thread is still opening %s; raise the timeout", path);
		wait_until(clock_now_ns() + NS_PER_MS);
	}
	return status == RPKV_OK && is_new ? open_store(*shared, path, deadline_ns, rescue)
	                                   : status;
}

static void release(struct shared_store *shared)
{
	lock_acquire(&registry_lock);

	const bool last = --shared->handles == 0;

	shared->ready = !last;
	lock_release(&registry_lock);
	if (!last)
		return;
	store_close(shared->store);
	pool_close(&shared->pool);
	unregister(shared);
}

static int execute(struct local *local, const uint8_t *requests, size_t length)
{
	size_t consumed;
	const int status =
		session_execute(&local->session, &local->round, requests, length, &consumed);

	round_finish(&local->round);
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

static uint64_t watch(rpkv *db)
{
	return db->finished < db->tail ? 0 : NEVER;
}

static void close_local(rpkv *db)
{
	struct local *local = db->state;

	session_close(&local->session);
	round_close(&local->round);
	release(local->shared);
	free(local);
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
	static const struct backend backend = {
		.advance = advance, .watch = watch, .close = close_local, .in_process = true};
	const uint64_t deadline_ns = clock_now_ns() + db->options.timeout_ms * NS_PER_MS;
	struct local *local = calloc(1, sizeof(*local));
	int status = local == NULL ? fail_memory() : RPKV_OK;

	if (status == RPKV_OK && db->options.create)
		status =
			pool_create_if_missing(path, handle_pool_wishes(&db->options), deadline_ns);
	if (status == RPKV_OK)
		status = acquire(path, deadline_ns, rescue, &local->shared);
	if (status != RPKV_OK) {
		free(local);
		return status;
	}

	const struct medium *medium = &local->shared->pool.medium;
	const struct session_host host = {
		.medium = medium,
		.embedded = true,
		.builds_records = true,
		.apm_refusal = medium->kind == RPKV_MEDIUM_FILE ? APM_NEEDS_MEMORY : NULL,
	};

	session_open(&local->session, local->shared->store, &host);
	round_open(&local->round, local->shared->store);
	db->backend = &backend;
	db->state = local;
	db->results = &local->session.out;
	return greet(db);
}
