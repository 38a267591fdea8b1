#include "server/threads/standby.h"

#include <sys/eventfd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"

static int set_watch(const struct standby *standby, int operation, int fd, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.fd = fd};

	return epoll_ctl(standby->sleep_fd, operation, fd, &event);
}

int standby_open(struct standby *standby, int loop_fd, void (*job)(void *context), void *context)
{
	*standby = (struct standby){
		.job = job,
		.context = context,
		.loop_fd = loop_fd,
		.sleep_fd = DESCRIPTOR_FROM(epoll_create1(EPOLL_CLOEXEC)),
		.bell_fd = DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
		.done_fd = DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
	};
	if (standby->sleep_fd < 0 || standby->bell_fd < 0 || standby->done_fd < 0 ||
	    set_watch(standby, EPOLL_CTL_ADD, standby->bell_fd, EPOLLIN) != 0 ||
	    set_watch(standby, EPOLL_CTL_ADD, loop_fd, 0) != 0)
		return fail_errno("cannot set up the server's event loop");
	return RPKV_OK;
}

void standby_close(struct standby *standby)
{
	descriptor_close(standby->sleep_fd);
	descriptor_close(standby->bell_fd);
	descriptor_close(standby->done_fd);
}

void standby_post(struct standby *standby)
{
	atomic_store(&standby->job_is_posted, true);
	eventfd_write(standby->bell_fd, 1);
}

static void tell_loop(struct standby *standby)
{
	atomic_store(&standby->job_is_done, true);
	eventfd_write(standby->done_fd, 1);
}

bool standby_cover(struct standby *standby)
{
	/* The watch comes second, or the standby could wake, find no vacancy and sleep again. */
	atomic_store(&standby->loop_is_vacant, true);
	set_watch(standby, EPOLL_CTL_MOD, standby->loop_fd, EPOLLIN | EPOLLONESHOT);
	standby->job(standby->context);
	if (!atomic_exchange(&standby->loop_is_vacant, false)) {
		tell_loop(standby);
		return false;
	}
	set_watch(standby, EPOLL_CTL_MOD, standby->loop_fd, 0);
	return true;
}

void standby_woken(const struct standby *standby)
{
	eventfd_read(standby->done_fd, &(eventfd_t){0});
}

bool standby_take_done(struct standby *standby)
{
	if (!load_relaxed(&standby->job_is_done) || !atomic_exchange(&standby->job_is_done, false))
		return false;
	/* Left readable, it would call the standby at the next job for nothing. */
	standby_woken(standby);
	return true;
}

bool standby_wait(struct standby *standby)
{
	struct epoll_event event;

	while (!atomic_load(&standby->dismissed)) {
		if (wait_for_events(standby->sleep_fd, &event, 1, NEVER) == 0)
			continue;
		if (event.data.fd == standby->loop_fd) {
			if (atomic_exchange(&standby->loop_is_vacant, false))
				return true;
			continue;
		}
		eventfd_read(standby->bell_fd, &(eventfd_t){0});
		if (atomic_exchange(&standby->job_is_posted, false)) {
			standby->job(standby->context);
			tell_loop(standby);
		}
	}
	return false;
}

void standby_dismiss(struct standby *standby)
{
	atomic_store(&standby->dismissed, true);
	eventfd_write(standby->bell_fd, 1);
}

void standby_recall(struct standby *standby)
{
	atomic_store(&standby->dismissed, false);
	atomic_store(&standby->job_is_posted, false);
	atomic_store(&standby->job_is_done, false);
}
