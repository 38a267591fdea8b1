/* What only a socket meets: other protocols, and no descriptor to accept with. */
#include "tests/transport/fixture.h"

#include <sys/resource.h>
#include <unistd.h>

#include "transport/resolve.h"

static int dial(const struct fixture *f)
{
	struct ip_address ip;

	assert_ok(resolve_ip(&f->listener->address, 0, &ip));

	const int fd = socket(ip.any.sa_family, SOCK_STREAM, 0);

	assert_int_equal(connect(fd, &ip.any, ip.length), 0);
	await_caller(f);
	return fd;
}

static void other_protocols_are_named_at_both_ends(void **state)
{
	struct fixture *f = *state;
	int fd = dial(f);

	hang_up(&f->client);
	hang_up(&f->server);
	assert_int_equal(write(fd, "PING\r\n", 6), 6);
	assert_ok(transport->accept(f->listener, &f->server));
	assert_error(establish(f->server), RPKV_DENIED, "no rpkv greeting");
	close(fd);

	assert_ok(transport->connect(&f->listener->address, &f->secret, 0, &f->client));
	await_caller(f);
	fd = accept(f->listener->fd, NULL, NULL);
	assert_int_equal(write(fd, "-ERR\r\n", 6), 6);
	assert_error(establish(f->client), RPKV_UNSUPPORTED, "no rpkv server");
	close(fd);
}

static void accept_without_descriptors_turns_the_caller_away(void **state)
{
	struct fixture *f = *state;
	const int caller = dial(f);
	const int lowest_free = dup(caller);
	struct link *link = NULL;
	struct rlimit limit;

	close(lowest_free);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max});

	const int first = transport->accept(f->listener, &link);
	const int second = transport->accept(f->listener, &link);

	setrlimit(RLIMIT_NOFILE, &limit);
	close(caller);
	assert_int_equal(first, RPKV_IO);
	assert_int_equal(second, RPKV_AGAIN);
	assert_ok(join(f, &f->secret, RPKV_OK));
}

int run_tcp_cases(void)
{
	const struct CMUnitTest tcp_cases[] = {
		LINKED(other_protocols_are_named_at_both_ends),
		LINKED(accept_without_descriptors_turns_the_caller_away),
	};

	return cmocka_run_group_tests(tcp_cases, NULL, NULL);
}
