#include "client/queue.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"

#define AT_ONCE 1 /* a time on the monotonic clock that has long passed */

static int begin(rpkv *db)
{
	if (db == NULL)
		return fail(RPKV_INVALID, "the handle is NULL; pass one from rpkv_open");
	if (is_inherited(db->generation))
		return fail_inherited();
	db->request_start = buffer_length(&db->requests);
	db->destination.bytes = NULL;
	return RPKV_OK;
}

int queue_begin_call(rpkv *db)
{
	if (db != NULL && db->in_callback)
		return fail(RPKV_INVALID,
		            "a callback may only submit; make this call after rpkv_poll returns");
	return begin(db);
}

int queue_begin_change(rpkv *db)
{
	const int status = queue_begin_call(db);

	if (status != RPKV_OK || !db->options.read_only)
		return status;
	error_set_unwritable(POOL_WAS_OPENED_TO_READ);
	return RPKV_READ_ONLY;
}

int queue_begin_submission(rpkv *db)
{
	if (db == NULL || db->tail - db->head < db->options.queue_depth ||
	    is_inherited(db->generation))
		return begin(db);
	error_set_static("the queue is full; call rpkv_poll, then submit again");
	return RPKV_AGAIN;
}

int queue_check_key(const void *key, size_t key_len)
{
	if (key_len > RPKV_MAX_KEY)
		return fail(RPKV_INVALID,
		            "the key has %zu bytes, and the limit is %d; shorten or hash it",
		            key_len, RPKV_MAX_KEY);
	if (key == NULL && key_len > 0)
		return fail(RPKV_INVALID, "the key is NULL but has a length; pass its bytes");
	return RPKV_OK;
}

int queue_close_frame(rpkv *db, int status)
{
	if (status == RPKV_OK)
		frame_close(&db->requests, db->request_start);
	else
		buffer_truncate(&db->requests, db->request_start);
	return status;
}

/* A timer that is due earlier than needed is left alone, which saves most system calls. */
static void set_timer(rpkv *db, uint64_t due_ns)
{
	const bool expired = db->timer_ns != NEVER && db->timer_ns <= clock_now_ns();
	struct itimerspec setting = {0};

	if (due_ns == db->timer_ns || (due_ns > db->timer_ns && !expired))
		return;
	if (due_ns != NEVER)
		setting.it_value =
			(struct timespec){(time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S)};
	timerfd_settime(db->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
	db->timer_ns = due_ns;
}

void queue_update_descriptor(rpkv *db)
{
	if (db->timer_fd < 0)
		return;

	const uint64_t due_ns =
		min_u64(db->backend->watch(db), db->follows ? db->follow_due_ns : NEVER);
	const bool has_work = db->head < db->finished || (db->follows && db->has_changes);

	set_timer(db, has_work ? AT_ONCE : max_u64(due_ns, AT_ONCE));
}

int queue_watch_change_fd(const rpkv *db, int epoll_fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (db->follows && db->change_fd >= 0 && epoll_fd >= 0 &&
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, db->change_fd, &event) != 0)
		return fail_errno("cannot make the handle's descriptor");
	return RPKV_OK;
}

static struct op *push(rpkv *db, enum op_kind kind)
{
	struct op *op = op_at(db, db->tail++);

	*op = (struct op){
		.kind = kind,
		.destination = db->destination,
		.request_at = db->requests_consumed + db->request_start,
		.request_length = (uint32_t)(buffer_length(&db->requests) - db->request_start),
	};
	return op;
}

int queue_submit(rpkv *db, enum op_kind kind, rpkv_callback *callback, void *context)
{
	struct op *op = push(db, kind);

	op->callback = callback;
	op->context = context;
	if (db->timer_fd >= 0 && db->timer_ns != AT_ONCE && !db->in_callback)
		set_timer(db, AT_ONCE);
	return RPKV_OK;
}

int queue_call(rpkv *db, enum op_kind kind, rpkv_result *result, const uint8_t **reply)
{
	/* Those ahead finish first, so that this reply is the last and can be taken off the end. */
	const uint64_t began_ns = db->finished < db->tail ? clock_now_ns() : 0;

	if (db->finished < db->tail)
		db->backend->advance(db, db->tail, NEVER);

	const size_t results_before = buffer_length(db->results);
	struct op *op = push(db, kind);

	op->began_ns = began_ns;
	db->backend->advance(db, db->tail, NEVER);

	const uint8_t *frame = op->has_reply ? buffer_data(db->results) + results_before : NULL;
	rpkv_result unwanted;

	if (reply != NULL)
		*reply = frame;
	db->finished = --db->tail;
	buffer_truncate(&db->requests, db->request_start);
	buffer_truncate(db->results, results_before);
	/* Its number goes to the next operation, which a failed append must cover. */
	db->append_failed_at = min_u64(db->append_failed_at, db->tail);
	queue_update_descriptor(db);
	return decode_result(db, op, frame, result != NULL ? result : &unwanted);
}

void queue_finish_all(rpkv *db)
{
	if (db->finished == db->tail)
		return;
	db->backend->advance(db, db->tail, NEVER);
	queue_update_descriptor(db);
}

int queue_request(rpkv *db, enum frame_type type, const void *payload, size_t length,
                  const uint8_t **reply)
{
	int status = queue_begin_call(db);

	if (status == RPKV_OK)
		status = frame_append(&db->requests, type, payload, length);
	return status != RPKV_OK ? status : queue_call(db, OP_REQUEST, NULL, reply);
}

int queue_keep_items(rpkv *db, struct items items, struct buffer *kept)
{
	struct buffer traded = *db->results;

	if (buffer_length(db->results) > 0 || items.next == items.end)
		return buffer_append(kept, items.next, (size_t)(items.end - items.next));
	traded.head = (size_t)(items.next - traded.memory);
	traded.tail = (size_t)(items.end - traded.memory);
	*db->results = *kept;
	*kept = traded;
	return RPKV_OK;
}

/* Only into a handle that has no memory for results, and so no value that a caller still uses. */
void queue_take_back_memory(rpkv *db, struct buffer *kept)
{
	if (db->results->capacity > 0)
		return;
	buffer_clear(kept);
	*db->results = *kept;
	*kept = (struct buffer){0};
}

static void run_callbacks(rpkv *db)
{
	db->in_callback = true;
	/* A callback may fork, and return in the child. */
	while (db->head < db->finished && !is_inherited(db->generation)) {
		/* A copy, since the callback may submit into its place. */
		const struct op op = *op_at(db, db->head++);
		const uint8_t *reply = op.has_reply ? buffer_data(db->results) : NULL;
		rpkv_result result = {0};

		result.status = decode_result(db, &op, reply, &result);
		if (reply != NULL)
			buffer_consume(db->results, frame_at(reply).length);
		buffer_consume(&db->requests, op.request_length);
		db->requests_consumed += op.request_length;
		if (op.callback != NULL)
			op.callback(op.context, &result);
	}
	db->in_callback = false;
}

int rpkv_poll(rpkv *db, int wait_ms)
{
	const int status = queue_begin_call(db);
	uint64_t deadline_ns = wait_ms < 0 ? NEVER : 0;

	if (status != RPKV_OK)
		return status;
	if (wait_ms > 0)
		deadline_ns = clock_now_ns() + (uint64_t)wait_ms * NS_PER_MS;
	db->backend->advance(db, min_u64(db->head + 1, db->tail), deadline_ns);
	run_callbacks(db);
	if (is_inherited(db->generation))
		return fail_inherited();
	queue_update_descriptor(db);
	return RPKV_OK;
}

size_t rpkv_pending(const rpkv *db)
{
	return db == NULL || is_inherited(db->generation) ? 0 : db->tail - db->head;
}

int rpkv_fd(rpkv *db)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (queue_begin_call(db) != RPKV_OK)
		return -1;
	if (db->timer_fd >= 0)
		return db->epoll_fd;

	const int epoll_fd = DESCRIPTOR_FROM(epoll_create1(EPOLL_CLOEXEC));
	const int timer_fd =
		DESCRIPTOR_FROM(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));

	if (epoll_fd < 0 || timer_fd < 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer_fd, &event) != 0 ||
	    queue_watch_change_fd(db, epoll_fd) != RPKV_OK) {
		(void)fail_errno("cannot make the handle's descriptor");
		descriptor_close(epoll_fd);
		descriptor_close(timer_fd);
		return -1;
	}
	db->epoll_fd = epoll_fd;
	db->timer_fd = timer_fd;
	queue_update_descriptor(db);
	return epoll_fd;
}
