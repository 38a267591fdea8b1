/* What rdma:// and ofi:// do alike on an RDMA device: locked memory, iWARP, and silent peers. */
#include "tests/transport/fixture.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/channel/device_search.h"

/* The suite runs under a limit of 8 MiB, half of which one-sided access may pin. */
static void buffers_count_as_locked_memory_until_their_link_closes(void **state)
{
	struct fixture *f = *state;

	assert_ok(one_sided->register_memory(f->client, pattern, 3 * MIB));
	assert_error(one_sided->register_memory(f->client, pattern, 2 * MIB), RPKV_BUSY,
	             "ulimit -l");
	send_all(f->client, pattern, 100);
	expect_bytes(f->server, pattern, 100);
	one_sided->unregister_memory(f->client, pattern);
	assert_ok(one_sided->register_memory(f->client, pattern, 3 * MIB));
	assert_ok(join(f, &f->secret, RPKV_OK));
	assert_ok(one_sided->register_memory(f->client, pattern, 3 * MIB));
}

static void unreachable_memory_is_explained(void **state)
{
	struct fixture *f = *state;
	void *hole = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct region region = {.base = hole, .length = MIB, .writable = true, .fd = -1};

	assert_ptr_not_equal(hole, MAP_FAILED);
	munmap(hole, MIB);
	assert_error(one_sided->register_memory(f->client, hole, MIB), RPKV_UNSUPPORTED,
	             "cannot reach this buffer");
	assert_error(one_sided->expose(f->listener, &region, &f->exposure), RPKV_UNSUPPORTED,
	             "needs device DAX");
	open_window(f, true);
	assert_ok(flush(f));
}

/*
 * A persistent region in a regular file is what fsdax looks like. Soft-RoCE pins it all the same.
 */
static void fsdax_is_not_charged_as_locked_memory(void **state)
{
	struct fixture *f = *state;
	struct region region = {.base = pattern, .length = 5 * MIB, .fd = f->region_fd};

	assert_error(one_sided->expose(f->listener, &region, &f->exposure), RPKV_BUSY, "half of");
	region.persistent = true;
	assert_ok(one_sided->expose(f->listener, &region, &f->exposure));
	assert_ok(one_sided->register_memory(f->client, f->region, REGION_BYTES));
}

/* Debian's kernel has no Soft-iWARP, so the device's description is changed in this process. */
static struct ibv_device *disguised;

static int set_up_as_iwarp(void **state)
{
	struct found_device device;
	struct ip_address ip;

	set_up(state);
	assert_ok(resolve_ip(&listen_address, 0, &ip));
	assert_ok(device_find_local(&ip, &device));
	disguised = device.context->device;
	disguised->transport_type = IBV_TRANSPORT_IWARP;
	return 0;
}

static int tear_down_iwarp(void **state)
{
	disguised->transport_type = IBV_TRANSPORT_IB;
	return tear_down(state);
}

static void iwarp_is_refused_by_name(void **state)
{
	struct fixture *f = *state;
	struct address address = listen_address;
	struct listener *listener = NULL;

	address.port = 0;
	/* ofi:// falls back on the tcp provider, unless the environment rules that out. */
	if (listen_address.scheme == SCHEME_OFI && getenv("FI_PROVIDER") == NULL) {
		assert_ok(transport->listen(&address, f->gate, &listener));
		assert_non_null(strstr(listener->flush_refusal, "iWARP"));
		transport->stop(listener);
		return;
	}
	assert_error(transport->listen(&address, f->gate, &listener), RPKV_UNSUPPORTED, "iWARP");
	assert_non_null(strstr(rpkv_errmsg(), disguised->name));
	assert_error(connect_to(f, &f->listener->address), RPKV_UNSUPPORTED, "iWARP");
}

static bool has_events(int epoll_fd)
{
	struct epoll_event event;

	return epoll_wait(epoll_fd, &event, 1, (int)(PATIENCE_NS / NS_PER_MS)) == 1 &&
	       event.data.ptr == pattern;
}

/* The link's descriptors change when its peer is found. */
static void epoll_set_follows_a_link_that_connects(void **state)
{
	struct fixture *f = *state;
	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	hang_up(&f->client);
	hang_up(&f->server);
	assert_ok(transport->connect(&f->listener->address, &f->secret, 0, &f->client));
	assert_ok(link_watch(f->client, epoll_fd, pattern));
	assert_true(has_events(epoll_fd));
	assert_ok(finish_joining(f, RPKV_OK));
	while (link_arm(f->client, false))
		transport->woken(f->client);
	send_all(f->server, pattern, 100);
	assert_true(has_events(epoll_fd));
	expect_bytes(f->client, pattern, 100);
	hang_up(&f->client);
	close(epoll_fd);
}

/* A call that waited for the peer would come back with its failure, and so without a link. */
static void connecting_does_not_wait_for_a_silent_peer(void **state)
{
	const char *host = getenv("RPKV_SILENT_HOST");
	struct fixture *f = *state;
	struct address address = f->listener->address;
	struct link *abandoned = NULL;
	struct link *patient = NULL;

	if (host == NULL) {
		print_message("only the guest has a silent address; see tests/guest/devices.sh\n");
		skip();
		return;
	}
	snprintf(address.host, sizeof(address.host), "%s", host);
	assert_ok(transport->connect(&address, &f->secret, 0, &abandoned));
	link_close(abandoned);
	assert_ok(transport->connect(&address, &f->secret, 0, &patient));
	assert_ok(join(f, &f->secret, RPKV_OK));
	assert_error(establish(patient), RPKV_IO, "check");
	link_close(patient);
}

int run_device_cases(void)
{
	const struct CMUnitTest device_cases[] = {
		LINKED(buffers_count_as_locked_memory_until_their_link_closes),
		LINKED(unreachable_memory_is_explained),
		LINKED(fsdax_is_not_charged_as_locked_memory),
		cmocka_unit_test_setup_teardown(iwarp_is_refused_by_name, set_up_as_iwarp,
	                                        tear_down_iwarp),
		LINKED(epoll_set_follows_a_link_that_connects),
		LINKED(connecting_does_not_wait_for_a_silent_peer),
	};

	return cmocka_run_group_tests(device_cases, NULL, NULL);
}
