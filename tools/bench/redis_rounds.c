/*
 * redis_rounds PORT CASE KEYS SECONDS: 50 clients repeat what redis-benchmark cannot send. It
 * checks the last reply of each exchange, and prints how many rounds ended in a second.
 */
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"

#define CLIENTS 50
#define PAIRS 8
#define RELEASE                                                                                    \
	"if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end "     \
	"return 0"

struct client {
	redisContext *link;
	int awaited;
	int last_type; /* of the last reply that it awaits */
	bool holds_lock;
	long key;
};

static char value[101];
static char release_digest[41];
static long keys;

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "redis_rounds: %s\n", what);
	exit(1);
}

static void alternate(struct client *client)
{
	for (int i = 0; i < PAIRS; i++) {
		const long key = random() % keys;

		redisAppendCommand(client->link, "SET key:%ld %s", key, value);
		redisAppendCommand(client->link, "GET key:%ld", key);
	}
	client->awaited = 2 * PAIRS;
	client->last_type = REDIS_REPLY_STRING;
}

static void transact(struct client *client)
{
	const long key = random() % keys;

	redisAppendCommand(client->link, "MULTI");
	redisAppendCommand(client->link, "INCR count:%ld", key);
	redisAppendCommand(client->link, "EXPIRE count:%ld 1000", key);
	redisAppendCommand(client->link, "SET key:%ld %s", key, value);
	redisAppendCommand(client->link, "EXEC");
	client->awaited = 5;
	client->last_type = REDIS_REPLY_ARRAY;
}

static void lock_or_release(struct client *client)
{
	const int name = client->link->fd;

	client->holds_lock = !client->holds_lock;
	if (client->holds_lock) {
		client->key = random() % keys;
		redisAppendCommand(client->link, "SET lock:%ld:%d token NX PX 60000", client->key,
		                   name);
	} else {
		redisAppendCommand(client->link, "EVALSHA %s 1 lock:%ld:%d token", release_digest,
		                   client->key, name);
	}
	client->awaited = 1;
	client->last_type = client->holds_lock ? REDIS_REPLY_STATUS : REDIS_REPLY_INTEGER;
}

static void send_next(struct client *client, void (*ask)(struct client *client))
{
	ask(client);
	for (int is_done = 0; !is_done;)
		require(redisBufferWrite(client->link, &is_done) == REDIS_OK, client->link->errstr);
}

static void receive(struct client *client)
{
	redisReply *reply = NULL;

	require(redisBufferRead(client->link) == REDIS_OK, client->link->errstr);
	while (redisGetReplyFromReader(client->link, (void **)&reply) == REDIS_OK &&
	       reply != NULL) {
		require(reply->type != REDIS_REPLY_ERROR, reply->str);
		require(--client->awaited > 0 ||
		                (reply->type == client->last_type &&
		                 (reply->type != REDIS_REPLY_INTEGER || reply->integer == 1)),
		        "a reply is wrong");
		freeReplyObject(reply);
	}
}

static void connect_all(struct client *clients, int port, int events)
{
	for (struct client *client = clients; client < clients + CLIENTS; client++) {
		struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};

		client->link = redisConnect("127.0.0.1", port);
		require(client->link != NULL && client->link->err == 0 &&
		                epoll_ctl(events, EPOLL_CTL_ADD, client->link->fd, &event) == 0,
		        "cannot connect");
	}

	redisReply *reply = redisCommand(clients->link, "SCRIPT LOAD %s", RELEASE);

	require(reply != NULL && reply->type == REDIS_REPLY_STRING, "cannot load the script");
	snprintf(release_digest, sizeof(release_digest), "%s", reply->str);
	freeReplyObject(reply);
}

int main(int argc, char **argv)
{
	static struct client clients[CLIENTS];
	const int events = epoll_create1(0);
	struct epoll_event ready[CLIENTS];
	uint64_t rounds = 0;

	require(argc == 5 && (keys = strtol(argv[3], NULL, 10)) > 0,
	        "usage: PORT alternate|transact|lock KEYS SECONDS");

	void (*ask)(struct client *) = strcmp(argv[2], "alternate") == 0  ? alternate
	                               : strcmp(argv[2], "transact") == 0 ? transact
	                                                                  : lock_or_release;

	memset(value, 'v', sizeof(value) - 1);
	connect_all(clients, (int)strtol(argv[1], NULL, 10), events);

	const uint64_t began_ns = clock_now_ns();
	const uint64_t end_ns = began_ns + strtoull(argv[4], NULL, 10) * NS_PER_S;

	for (size_t i = 0; i < CLIENTS; i++)
		send_next(&clients[i], ask);
	/* Each finishes its round, so that no lock is left for the next run. */
	for (int busy = CLIENTS; busy > 0;) {
		const int count = epoll_wait(events, ready, CLIENTS, 60000);
		const bool goes_on = clock_now_ns() < end_ns;

		require(count > 0, "the server does not answer");
		for (int i = 0; i < count; i++) {
			struct client *client = ready[i].data.ptr;

			receive(client);
			if (client->awaited > 0)
				continue;
			rounds += !client->holds_lock;
			if (goes_on || client->holds_lock)
				send_next(client, ask);
			else
				busy--;
		}
	}
	printf("%f\n", (double)rounds * NS_PER_S / (double)(clock_now_ns() - began_ns));
	return 0;
}
