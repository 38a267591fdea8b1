#include "server/threads/shared_link.h"

#include "kv/base/error.h"

static int fail_severed(struct link *link)
{
	(void)link;
	return fail(RPKV_IO, "the connection was closed to take its leases back");
}

static int send_nothing(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	(void)bytes;
	(void)length;
	*sent = 0;
	return fail_severed(link);
}

static int receive_nothing(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	return send_nothing(link, bytes, capacity, received);
}

/* Its failure is news, so its loop does not sleep before it has seen that. */
static bool has_news(struct link *link, bool blocked)
{
	(void)link;
	(void)blocked;
	return true;
}

static void do_nothing(struct link *link)
{
	(void)link;
}

static int grant_nothing(struct link *link, struct exposure *exposure, struct region_key *key)
{
	(void)exposure;
	(void)key;
	return fail_severed(link);
}

void shared_link_sever(struct shared_link *shared)
{
	static const struct one_sided no_access = {.grant = grant_nothing};
	static const struct transport severed = {.one_sided = &no_access,
	                                         .establish = fail_severed,
	                                         .send = send_nothing,
	                                         .receive = receive_nothing,
	                                         .arm = has_news,
	                                         .woken = do_nothing,
	                                         .keepalive = do_nothing,
	                                         .close = do_nothing};

	link_close(shared_link_borrow(shared));
	shared->severed = (struct link){
		.transport = &severed, .watch = {{.fd = -1}, {.fd = -1}}, .epoll_fd = -1};
	shared->link = &shared->severed;
	shared_link_give_back(shared);
}
