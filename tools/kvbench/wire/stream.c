#include "tools/kvbench/wire/stream.h"

#include <time.h>

#define RECEIVE_BYTES (64 * KIB)
#define LONGEST_WAIT_NS (250 * NS_PER_MS)

int wire_find_transport(const char *text, struct address *address,
                        const struct transport **transport)
{
	const int status = parse_address(text, address);

	if (status != RPKV_OK)
		return status;
	/* The transport of redis:// admits everyone, and leaves the secret to the AUTH command. */
	if (address->scheme == SCHEME_PATH || scheme_is_redis(address->scheme) ||
	    scheme_has_tls(address->scheme))
		return fail(RPKV_INVALID, "kvbench wire needs an address that begins with "
		                          "shm://, tcp://, rdma:// or ofi://");
	return transport_find(address->scheme, transport);
}

int wire_stream_send(struct wire_stream *stream)
{
	size_t sent = 0;

	if (buffer_length(&stream->out) == 0)
		return RPKV_OK;

	const int status = stream->link->transport->send(stream->link, buffer_data(&stream->out),
	                                                 buffer_length(&stream->out), &sent);

	buffer_consume(&stream->out, sent);
	stream->moved += sent;
	return status;
}

int wire_stream_receive(struct wire_stream *stream)
{
	uint8_t *room = buffer_reserve(&stream->in, RECEIVE_BYTES);
	size_t received = 0;

	if (room == NULL)
		return RPKV_IO;

	const int status =
		stream->link->transport->receive(stream->link, room, RECEIVE_BYTES, &received);

	buffer_commit(&stream->in, received);
	stream->moved += received;
	return status;
}

void wire_stream_wait(struct wire_stream *stream, bool blocked, uint64_t now_ns)
{
	if (!spinner_continues(&stream->spinner, now_ns)) {
		link_sleep(stream->link, blocked || buffer_length(&stream->out) > 0,
		           now_ns + LONGEST_WAIT_NS);
	} else if (now_ns >= stream->listen_ns) {
		stream->link->transport->woken(stream->link);
		stream->listen_ns = now_ns + LONGEST_WAIT_NS;
	}
}

void wire_stream_close(struct wire_stream *stream)
{
	link_close(stream->link);
	stream->link = NULL;
	buffer_free(&stream->in);
	buffer_free(&stream->out);
}

uint64_t wire_thread_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}
