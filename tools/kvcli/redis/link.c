#include "tools/kvcli/redis/link.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "tools/common/program.h"

#define PAUSE_AFTER_MS 10
/* hiredis holds a string until it has all of it, and SCAN sends whole keys, of up to 512 MiB. */
#define LONGEST_STRING (513 * MIB)
#define LONGEST_FIRST_REPLY MIB

static const struct {
	const char *start;
	const char *remedy;
} remedies[] = {
	{"NOAUTH", "give the password as redis://[USER]:PASSWORD@HOST, or in REDISCLI_AUTH"},
	{"NOPERM", "allow the user +@read, and +select for a database other than 0"},
	{"DENIED", "it is in protected mode, so give it a password, or load on its own machine"},
	{"LOADING", "load again once it has read its data"},
	{"BUSY", "load again once its script has ended"},
	{"MASTERDOWN", "load from its primary"},
	{"CLUSTERDOWN", "load again once the cluster is up"},
	{"ERR max number of clients", "load again once it has fewer clients"},
	{"ERR DB index", "give the number of a database that it has"},
	{"ERR SELECT is not allowed", "a cluster has only database 0"},
	{"ERR unknown command",
         "give a Redis that holds the data, not a sentinel or a proxy; from a kvserver, "
         "pipe 'kvcli dump' into load"},
};

/* A page of SCAN could otherwise hold hundreds of huge keys. No other reply nests so deep. */
static void *build_string(const redisReadTask *task, char *bytes, size_t length)
{
	const struct redis_link *link = task->privdata;
	const bool is_key = task->parent != NULL && task->parent->parent != NULL;
	redisReply *reply = link->usual_builders->createString(
		task, bytes, is_key ? min_u64(length, RPKV_MAX_KEY) : length);

	if (reply != NULL)
		reply->integer = (long long)length;
	return reply;
}

static int fail_unreachable(const struct redis_link *link, const char *cause)
{
	return fail(RPKV_IO,
	            "cannot reach %s: %s; check the host and port, and that Redis listens there",
	            link->url->name, cause);
}

static int fail_no_redis(const struct redis_link *link)
{
	return fail(RPKV_IO, "%s does not answer as a Redis does; check the host and port",
	            link->url->name);
}

static int fail_broken(const struct redis_link *link)
{
	const redisContext *context = link->context;

	if (!link->was_reached)
		return fail_unreachable(link, context->errstr);
	if (context->err != REDIS_ERR_IO && context->err != REDIS_ERR_EOF)
		return context->err == REDIS_ERR_OOM ? fail_memory() : fail_no_redis(link);
	if (!link->has_answered)
		return fail(RPKV_IO,
		            "%s closed the connection without an answer; check that the port is a "
		            "Redis's, and not one for TLS",
		            link->url->name);
	return fail(RPKV_IO, "lost the connection to %s: %s; see that Redis's log, and load again",
	            link->url->name, context->errstr);
}

static int fail_silent(const struct redis_link *link)
{
	if (!link->was_reached)
		return fail_unreachable(link, "the connection timed out");
	return fail(RPKV_TIMEOUT,
	            "%s did not answer within %" PRIu32 " ms; check that it is a Redis and is not "
	            "stopped or busy, or raise --timeout",
	            link->url->name, link->timeout_ms);
}

int redis_link_open(struct redis_link *link)
{
	link->context = redisConnectNonBlock(link->url->address.host, link->url->address.port);
	if (link->context == NULL)
		return fail_memory();
	if (link->context->err != 0)
		return fail_broken(link);

	redisReader *reader = link->context->reader;

	link->usual_builders = reader->fn;
	link->builders = *reader->fn;
	link->builders.createString = build_string;
	reader->fn = &link->builders;
	reader->privdata = link;
	return RPKV_OK;
}

void redis_link_close(struct redis_link *link)
{
	redisFree(link->context);
	link->context = NULL;
}

void redis_send(struct redis_link *link, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	link->is_out_of_memory |= redisvAppendCommand(link->context, format, arguments) != REDIS_OK;
	va_end(arguments);
	link->has_unsent = true;
}

/* Sends or receives some bytes. It goes on receiving while it sends, so neither side stalls. */
static int exchange(struct redis_link *link, uint64_t deadline_ns)
{
	struct pollfd socket = {link->context->fd, link->has_unsent ? POLLIN | POLLOUT : POLLIN, 0};
	int ready = poll(&socket, 1, PAUSE_AFTER_MS);
	int all_sent = 0;

	if (ready == 0)
		link->pause(link->pause_context, true);
	for (bool is_late = false; ready <= 0;) {
		const uint64_t now_ns = min_u64(clock_now_ns(), deadline_ns);

		if (ready < 0 && errno != EINTR)
			return fail_errno("cannot wait for %s", link->url->name);
		if (is_late)
			return fail_silent(link);
		is_late = now_ns == deadline_ns;
		ready = poll(&socket, 1,
		             (int)min_u64((deadline_ns - now_ns) / NS_PER_MS + 1, INT_MAX));
	}
	/* A Redis that turns a client away says why before it closes, so reading comes first. */
	if (link->was_reached && socket.revents != POLLOUT)
		return redisBufferRead(link->context) == REDIS_OK ? RPKV_OK : fail_broken(link);
	if (redisBufferWrite(link->context, &all_sent) != REDIS_OK)
		return fail_broken(link);
	link->was_reached = true;
	link->has_unsent = !all_sent;
	return RPKV_OK;
}

int redis_receive(struct redis_link *link, redisReply **reply)
{
	const uint64_t deadline_ns = clock_now_ns() + link->timeout_ms * NS_PER_MS;
	const uint64_t longest = link->has_answered ? LONGEST_STRING : LONGEST_FIRST_REPLY;
	const redisReader *reader = link->context->reader;
	void *received = NULL;

	if (link->is_out_of_memory)
		return fail_memory();
	for (;;) {
		if (redisGetReplyFromReader(link->context, &received) != REDIS_OK)
			return fail_broken(link);
		if (received != NULL)
			break;
		if (reader->len - reader->pos > longest)
			return fail_no_redis(link);

		const int status = exchange(link, deadline_ns);

		if (status != RPKV_OK)
			return status;
	}
	link->has_answered = true;
	*reply = received;
	return RPKV_OK;
}

bool redis_is_error(const redisReply *reply, const char *start)
{
	return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, start, strlen(start)) == 0;
}

int redis_fail_reply(const struct redis_link *link, const char *command, const redisReply *reply)
{
	const char *start = NULL;
	const char *remedy = "mend that, and load again";

	if (reply->type != REDIS_REPLY_ERROR)
		return fail_no_redis(link);
	for (size_t i = 0; i < COUNT_OF(remedies); i++)
		if (redis_is_error(reply, remedies[i].start)) {
			start = remedies[i].start;
			remedy = remedies[i].remedy;
		}
	/* An error may repeat its command's arguments, so that of AUTH is never quoted. */
	if (strcmp(command, "AUTH") != 0)
		start = NULL;
	else if (start == NULL)
		return fail(
			RPKV_DENIED,
			"%s refused the user or password; check them, and percent-encode any %% "
			"or : of theirs in the URL",
			link->url->name);
	return fail(RPKV_IO, "%s answered %s with \"%s\"; %s", link->url->name, command,
	            start != NULL ? start : shown(reply->str), remedy);
}
