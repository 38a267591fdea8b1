/* What all links share: being watched, sleeping and closing. */
#include "transport/transport.h"

#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/wait.h"

_Static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT, "a watch serves both poll and epoll");

static int change_watch(const struct link *link, int operation, size_t index)
{
	struct epoll_event event = {.events = (uint32_t)link->watch[index].events,
	                            .data.ptr = link->cookie};

	if (link->watch[index].fd < 0)
		return 0;
	return epoll_ctl(link->epoll_fd, operation, link->watch[index].fd, &event);
}

/* Closing is not enough: a descriptor that a forked child shares would stay in the set. */
void link_unwatch(struct link *link)
{
	for (size_t i = 0; link->epoll_fd >= 0 && i < LINK_DESCRIPTORS; i++)
		change_watch(link, EPOLL_CTL_DEL, i);
	link->epoll_fd = -1;
}

int link_watch(struct link *link, int epoll_fd, void *cookie)
{
	link_unwatch(link);
	link->epoll_fd = epoll_fd;
	link->cookie = cookie;
	for (size_t i = 0; i < LINK_DESCRIPTORS; i++) {
		if (change_watch(link, EPOLL_CTL_ADD, i) == 0)
			continue;

		const int status = fail_errno("cannot watch a connection; check the sysctl "
		                              "fs.epoll.max_user_watches");

		link_unwatch(link);
		return status;
	}
	return RPKV_OK;
}

bool link_arm(struct link *link, bool blocked)
{
	short before[LINK_DESCRIPTORS];

	for (size_t i = 0; i < LINK_DESCRIPTORS; i++)
		before[i] = link->watch[i].events;

	bool ready = link->transport->arm(link, blocked);

	for (size_t i = 0; link->epoll_fd >= 0 && i < LINK_DESCRIPTORS; i++) {
		if (link->watch[i].events == before[i] || change_watch(link, EPOLL_CTL_MOD, i) == 0)
			continue;
		/* The set would miss the wake-up, so stay awake and try again next time. */
		link->watch[i].events = before[i];
		ready = true;
	}
	return ready;
}

void link_sleep(struct link *link, bool blocked, uint64_t deadline_ns)
{
	if (!link_arm(link, blocked) &&
	    wait_for_descriptors(link->watch, LINK_DESCRIPTORS, deadline_ns))
		link->transport->woken(link);
}

void link_close(struct link *link)
{
	if (link == NULL)
		return;
	if (link->inherited) {
		if (link->transport->forget != NULL)
			link->transport->forget(link);
		free(link);
		return;
	}
	link_unwatch(link);
	link->transport->close(link);
}
