/* Keeps a pipeline of puts full from an event loop: epoll ADDRESS */
#include <errno.h>
#include <rpkv.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#define PUTS 10000

struct load {
	int submitted;
	int durable;
	int failed;
};

static void count_result(void *context, const rpkv_result *result)
{
	struct load *load = context;

	if (result->status == RPKV_OK)
		load->durable++;
	else if (load->failed++ == 0)
		fprintf(stderr, "epoll: %s\n", rpkv_errmsg());
}

/* A submission copies its arguments, so one buffer serves them all. */
static int fill_queue(rpkv *db, struct load *load)
{
	int status = RPKV_OK;

	while (status == RPKV_OK && load->submitted < PUTS && load->failed == 0) {
		char key[32];
		const int length = snprintf(key, sizeof(key), "item/%d", load->submitted);

		status = rpkv_submit_put(db, key, (size_t)length, "value", 5, count_result, load);
		load->submitted += status == RPKV_OK;
	}
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

static bool run(rpkv *db, int epoll_fd, struct load *load)
{
	struct epoll_event event = {.events = EPOLLIN};
	int status;

	/* Add your own descriptors to the same set. This one stays valid across reconnects. */
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, rpkv_fd(db), &event) != 0) {
		perror("epoll");
		return false;
	}
	while ((status = fill_queue(db, load)) == RPKV_OK && rpkv_pending(db) > 0) {
		if (epoll_wait(epoll_fd, &event, 1, -1) < 0 && errno != EINTR) {
			perror("epoll");
			return false;
		}
		status = rpkv_poll(db, 0);
		if (status != RPKV_OK)
			break;
	}
	if (status != RPKV_OK)
		fprintf(stderr, "epoll: %s\n", rpkv_errmsg());
	return load->durable == PUTS;
}

int main(int argc, char **argv)
{
	struct load load = {0};
	rpkv *db;

	if (argc != 2) {
		fputs("usage: epoll ADDRESS\n", stderr);
		return 2;
	}
	if (rpkv_open(argv[1], NULL, &db) != RPKV_OK) {
		fprintf(stderr, "epoll: %s\n", rpkv_errmsg());
		return 1;
	}

	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	const bool complete = run(db, epoll_fd, &load);

	printf("%d puts are durable\n", load.durable);
	close(epoll_fd);
	rpkv_close(db);
	return !complete;
}
