/* What a channel tells a caller that listens, connects, sleeps or sends keepalives. */
#include "transport/channel/channel.h"

#include <errno.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"

#define KEEPALIVE_PATIENCE_NS (15 * NS_PER_S)

void channel_init(struct channel *channel, const struct transport *transport,
                  const struct channel_driver *driver, struct operation *operations,
                  uint32_t send_depth)
{
	channel->base = (struct link){
		.transport = transport, .watch = {{.fd = -1}, {.fd = -1}}, .epoll_fd = -1};
	channel->driver = driver;
	channel->operations = operations;
	channel->send_depth = send_depth;
	channel->credits = DATA_CREDITS;
	channel->direct_from_bytes = DIRECT_FROM_BYTES;
}

int channel_fail_to_listen(const struct address *address, int cause, const char *reason)
{
	char text[ADDRESS_TEXT_BYTES];

	format_address(address, text);
	if (cause == EADDRINUSE)
		return fail(RPKV_BUSY,
		            "%s is in use; stop what listens there, or choose another port", text);
	if (cause == EACCES)
		return fail(RPKV_DENIED, "no permission to listen on %s; choose a port above 1023",
		            text);
	return fail(RPKV_IO, "cannot listen on %s: %s; check that the address is this machine's",
	            text, reason);
}

void channel_dial(struct channel *channel, struct device_search *search,
                  int (*dial)(struct channel *channel, int found,
                              const struct found_device *device))
{
	struct link *link = &channel->base;
	const int epoll_fd = link->epoll_fd;
	struct found_device device = {0};
	int status = device_search_poll(search, &device);

	if (status == RPKV_AGAIN)
		return;
	device_search_stop(search, link);
	standard_descriptors_guard();
	status = dial(channel, status, &device);
	standard_descriptors_unguard();
	if (status == RPKV_OK && epoll_fd >= 0)
		status = link_watch(link, epoll_fd, link->cookie);
	if (status != RPKV_OK)
		failure_keep(&channel->failure, status);
}

int channel_establish(struct channel *channel)
{
	/* A peer that came, spoke and left is still heard: receive reports its departure. */
	if (channel->connected && !channel->established) {
		channel->established = true;
		return RPKV_OK;
	}
	if (channel->established || has_failed(channel))
		return failure_report(&channel->failure);
	error_set_static("the peer has not answered; it is stalled, or out of reach");
	return RPKV_AGAIN;
}

/* Forgets the stalls that are over, so one that the caller gave up on wakes it only once. */
static bool can_go_on(struct channel *channel)
{
	const unsigned before = channel->stalls;

	if (stream_can_send(channel))
		channel->stalls &= ~(unsigned)STALL_SEND;
	if (access_can_stage(channel))
		channel->stalls &= ~(unsigned)STALL_STAGING;
	if (queue_has_room(channel, 1))
		channel->stalls &= ~(unsigned)STALL_QUEUE;
	return before == 0 || channel->stalls != before;
}

bool channel_has_news(struct link *link, bool blocked)
{
	struct channel *channel = (struct channel *)link;

	if (!channel->established)
		return channel->connected || has_failed(channel);
	channel_progress(channel);
	return has_failed(channel) || channel->incoming_head < channel->incoming_tail ||
	       channel->completed_ticket > channel->reported_ticket ||
	       (blocked && can_go_on(channel));
}

/* It has a deadline, since Soft-RoCE takes 7 retries to mean for ever and reports no error. */
void channel_keepalive(struct link *link)
{
	struct channel *channel = (struct channel *)link;
	const uint64_t now_ns = clock_now_ns();

	channel_progress(channel);
	if (!channel->connected || has_failed(channel))
		return;
	if (channel->retired < channel->keepalive_request) {
		if (now_ns - channel->keepalive_at_ns > KEEPALIVE_PATIENCE_NS)
			failure_keep(&channel->failure,
			             fail(RPKV_IO, "the peer stopped answering; check its machine "
			                           "and the network"));
		return;
	}
	/* In a full queue, a request that is due to complete stands in for the keepalive. */
	channel->keepalive_request = channel->signalled;
	channel->keepalive_at_ns = now_ns;
	if (queue_has_room(channel, 1)) {
		struct operation *keepalive = queue_enter(channel, &(struct operation){0});

		keepalive->signalled = true;
		channel->keepalive_request = link->work_requests;
		channel->driver->write(channel, &(struct transfer){0}, keepalive);
	}
}
