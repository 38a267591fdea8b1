/*
 * Following a store's history. A request that reaches the end leaves a watch behind, and the store
 * announces the next change, once. So no request stays open, and the handle is free for other
 * calls.
 */
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "client/queue.h"
#include "kv/base/clock.h"
#include "kv/base/descriptor.h"

struct rpkv_follower {
	rpkv *db;
	uint32_t generation;     /* see fork.h */
	uint64_t given_position; /* the end of the last batch that the caller has had */
	uint64_t fetched_position;
	struct buffer items;
	size_t request_bytes;
	struct follow_request request;
	uint8_t prefix[RPKV_MAX_KEY]; /* sent with the request */
};

/* An announcement may bring the changes that come next. It is of no use a second time. */
static bool take_announced(rpkv_follower *follower)
{
	struct buffer *announcement = &follower->db->announcement;
	const uint8_t *frame = buffer_data(announcement);
	struct listing listing;
	struct items items;
	const bool is_taken =
		buffer_length(announcement) > 0 && frame_at(frame).status == RPKV_OK &&
		frame_at(frame).length > sizeof(struct frame) &&
		decode_listing(frame, &listing, &items) == RPKV_OK &&
		listing.span == follower->fetched_position &&
		buffer_append(&follower->items, items.next, (size_t)(items.end - items.next)) ==
			RPKV_OK;

	if (is_taken)
		follower->fetched_position = listing.position;
	buffer_clear(announcement);
	return buffer_length(&follower->items) > 0;
}

static int fetch(rpkv_follower *follower)
{
	rpkv *db = follower->db;
	const uint8_t *reply = NULL;
	struct listing listing;
	struct items items;

	follower->request.position = follower->fetched_position;
	/* Before asking, since the announcement may follow the reply at once. */
	db->follow_due_ns = NEVER;
	if (db->change_fd >= 0)
		eventfd_read(db->change_fd, &(eventfd_t){0});

	int status = queue_request(db, FRAME_FOLLOW, &follower->request, follower->request_bytes,
	                           &reply);

	if (status == RPKV_OK)
		status = decode_listing(reply, &listing, &items);
	if (status == RPKV_OK)
		status = queue_keep_items(db, items, &follower->items);
	if (status == RPKV_OK)
		follower->fetched_position = listing.position;
	if (status != RPKV_OK || listing.count != FOLLOW_IS_WATCHED)
		db->follow_due_ns = 0;
	else if (!db->backend->in_process) /* a machine that dies sends no goodbye */
		db->follow_due_ns = min_u64(db->follow_due_ns,
		                            clock_now_ns() + db->options.timeout_ms * NS_PER_MS);
	return status;
}

static int finish_call(rpkv_follower *follower, int status)
{
	rpkv *db = follower->db;

	db->has_changes = buffer_length(&follower->items) > 0;
	if (!db->has_changes)
		follower->given_position = follower->fetched_position;
	queue_update_descriptor(db);
	return status;
}

/* In this process, the thread that commits a change announces it through a descriptor. */
static int open_change_fd(rpkv *db)
{
	if (db->backend->in_process && db->change_fd < 0 &&
	    (db->change_fd = DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) < 0)
		return fail_errno("cannot make the follower's descriptor");
	return queue_watch_change_fd(db, db->epoll_fd);
}

int rpkv_follow(rpkv *db, const void *prefix, size_t prefix_len, uint64_t position,
                rpkv_follower **follower)
{
	int status = queue_begin_call(db);

	if (follower == NULL)
		return fail(RPKV_INVALID, "rpkv_follow needs a place for the follower");
	*follower = NULL;
	if (status == RPKV_OK)
		status = queue_check_key(prefix, prefix_len);
	if (status == RPKV_OK && db->follows)
		status = fail(
			RPKV_BUSY,
			"the handle has a follower already; close that, or open another handle");
	if (status != RPKV_OK)
		return status;

	rpkv_follower *opened = calloc(1, sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	opened->db = db;
	opened->generation = fork_generation;
	opened->given_position = opened->fetched_position = position;
	opened->request.prefix_length = (uint32_t)prefix_len;
	opened->request_bytes = sizeof(opened->request) + prefix_len;
	copy_bytes(opened->prefix, prefix, prefix_len);
	db->follows = true;
	status = open_change_fd(db);
	if (status == RPKV_OK)
		status = fetch(opened);
	if (status != RPKV_OK) {
		rpkv_follower_close(opened);
		return status;
	}
	*follower = opened;
	return finish_call(opened, RPKV_OK);
}

static int take_event(rpkv_follower *follower, rpkv_event *event)
{
	struct buffer *fetched = &follower->items;
	struct items items = {buffer_data(fetched), buffer_data(fetched) + buffer_length(fetched)};
	struct item next = {0};
	rpkv_item item;
	const int status = decode_next_item(&items, (struct destination){0}, &item);

	if (status != RPKV_OK) {
		buffer_clear(fetched);
		follower->fetched_position = follower->given_position;
		follower->db->follow_due_ns = 0;
		return status;
	}
	buffer_consume(fetched, (size_t)(items.next - buffer_data(fetched)));
	/* A reply has whole batches. */
	if (buffer_length(fetched) >= sizeof(struct frame) + sizeof(next))
		memcpy(&next, items.next + sizeof(struct frame), sizeof(next));
	*event = (rpkv_event){
		.position = item.version,
		.key = item.key,
		.key_len = item.key_len,
		.value = item.status == RPKV_OK ? item.value : NULL,
		.value_len = item.status == RPKV_OK ? item.value_len : 0,
		.expires_at_ms = item.expires_at_ms,
		.deleted = item.status == RPKV_NOT_FOUND,
		.more = next.version == item.version,
	};
	if (!event->more)
		follower->given_position = item.version;
	return event->deleted ? RPKV_OK : item.status;
}

/* Returns whether it is time to ask again. */
static bool await_change(rpkv *db, uint64_t deadline_ns)
{
	struct pollfd announcement = {.fd = db->change_fd, .events = POLLIN};

	if (db->follow_due_ns == 0)
		return true;
	if (db->backend->in_process) {
		/* The handle's own submissions may be the change. */
		queue_finish_all(db);
		return wait_for_descriptors(&announcement, 1, deadline_ns);
	}
	db->backend->advance(db, UNTIL_A_CHANGE, min_u64(deadline_ns, db->follow_due_ns));
	return db->follow_due_ns <= clock_now_ns();
}

int rpkv_follower_next(rpkv_follower *follower, int wait_ms, rpkv_event *event)
{
	if (follower == NULL || event == NULL)
		return fail(RPKV_INVALID,
		            "rpkv_follower_next needs a follower, and a place for the event");
	if (is_inherited(follower->generation))
		return fail_inherited();

	const uint64_t deadline_ns = wait_ms < 0 ? NEVER
	                             : wait_ms == 0
	                                     ? 0
	                                     : clock_now_ns() + (uint64_t)wait_ms * NS_PER_MS;
	int status = queue_begin_call(follower->db);
	bool is_late = false;

	if (status != RPKV_OK)
		return status;
	while (status == RPKV_OK && buffer_length(&follower->items) == 0) {
		if (is_late) {
			error_set_static("no change has come yet; call again, or wait for rpkv_fd");
			return finish_call(follower, RPKV_AGAIN);
		}
		if (await_change(follower->db, deadline_ns) && !take_announced(follower))
			status = fetch(follower);
		is_late = clock_now_ns() >= deadline_ns;
	}
	return finish_call(follower, status == RPKV_OK ? take_event(follower, event) : status);
}

uint64_t rpkv_follower_position(const rpkv_follower *follower)
{
	return follower == NULL ? 0 : follower->given_position;
}

void rpkv_follower_close(rpkv_follower *follower)
{
	if (follower == NULL)
		return;
	if (!is_inherited(follower->generation)) {
		rpkv *db = follower->db;

		db->follows = false;
		buffer_clear(&db->announcement);
		if (db->epoll_fd >= 0 && db->change_fd >= 0)
			epoll_ctl(db->epoll_fd, EPOLL_CTL_DEL, db->change_fd, NULL);
		queue_update_descriptor(db);
	}
	buffer_free(&follower->items);
	free(follower);
}
