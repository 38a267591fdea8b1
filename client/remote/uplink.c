#include "client/remote/uplink.h"

#include <stdio.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"

#define RECEIVE_BYTES (64 * KIB)
#define FIRST_RETRY_NS (2 * NS_PER_MS)
#define LONGEST_RETRY_NS (200 * NS_PER_MS)
#define LONGEST_RETRY_IN_GROUP_NS (16 * NS_PER_MS) /* which adds to each failover */

void uplink_anchor(struct address *address)
{
	char folder[SOCKET_PATH_BYTES];
	char path[SOCKET_PATH_BYTES];

	if (address->scheme == SCHEME_SHM && address->host[0] != '/' &&
	    getcwd(folder, sizeof(folder)) != NULL &&
	    snprintf(path, sizeof(path), "%s/%s", folder, address->host) < SOCKET_PATH_BYTES)
		memcpy(address->host, path, strlen(path) + 1);
}

int uplink_open(struct uplink *uplink, const struct address *address)
{
	uplink->address = *address;
	format_address(address, uplink->name);
	return transport_find(address->scheme, &uplink->transport);
}

int uplink_connect(struct uplink *uplink, struct credentials *credentials, uint64_t now_ns)
{
	int status;

	if (uplink->state == LINK_DOWN) {
		standard_descriptors_guard();
		status = uplink->transport->connect(&uplink->address,
		                                    credentials_refresh(credentials),
		                                    uplink->attempts++, &uplink->link);
		standard_descriptors_unguard();
		if (status != RPKV_OK)
			return status;
		uplink->state = LINK_CONNECTING;
		uplink->connected_at_ns = now_ns;
		uplink->bytes_sent = uplink->completed_ticket = 0;
	}
	uplink->transport->woken(uplink->link);
	status = uplink->transport->establish(uplink->link);
	if (status == RPKV_OK)
		uplink->state = LINK_GREETING;
	return status == RPKV_AGAIN ? RPKV_OK : status;
}

void uplink_disconnect(struct uplink *uplink)
{
	own_leases_drop(&uplink->leases, uplink->link);
	direct_detach(&uplink->direct);
	uplink->view_refused = false;
	uplink->work_requests_before = uplink_work_requests(uplink);
	link_close(uplink->link);
	uplink->link = NULL;
	uplink->state = LINK_DOWN;
	buffer_clear(&uplink->outgoing);
	buffer_clear(&uplink->incoming);
}

void uplink_back_off(struct uplink *uplink, uint64_t now_ns, bool in_group)
{
	uplink->retry_at_ns = now_ns;
	if (uplink->attempts > 0)
		uplink->retry_at_ns +=
			min_u64(FIRST_RETRY_NS << min_u64(uplink->attempts, 8),
		                in_group ? LONGEST_RETRY_IN_GROUP_NS : LONGEST_RETRY_NS);
}

int uplink_send(struct uplink *uplink, bool *progressed)
{
	const size_t length = buffer_length(&uplink->outgoing);
	size_t sent = 0;

	if (length == 0)
		return RPKV_OK;

	const int status = uplink->transport->send(uplink->link, buffer_data(&uplink->outgoing),
	                                           length, &sent);

	buffer_consume(&uplink->outgoing, sent);
	uplink->bytes_sent += sent;
	uplink->blocked |= sent < length;
	*progressed |= sent > 0;
	return status;
}

int uplink_receive(struct uplink *uplink, bool *progressed)
{
	struct buffer *incoming = &uplink->incoming;
	uint8_t *room = buffer_reserve(incoming, RECEIVE_BYTES);
	size_t received = 0;

	if (room == NULL)
		return RPKV_IO;

	const int status = uplink->transport->receive(
		uplink->link, room, incoming->capacity - incoming->tail, &received);

	buffer_commit(incoming, received);
	*progressed |= received > 0;
	return status;
}

int uplink_take_completions(struct uplink *uplink, bool *progressed)
{
	const uint64_t before = uplink->completed_ticket;

	if (uplink->transport->one_sided == NULL)
		return RPKV_OK;

	const int status =
		uplink->transport->one_sided->completed(uplink->link, &uplink->completed_ticket);

	*progressed |= uplink->completed_ticket != before;
	return status;
}

int uplink_next_frame(const struct uplink *uplink, const uint8_t **frame)
{
	*frame = NULL;
	if (buffer_length(&uplink->incoming) < sizeof(struct frame))
		return RPKV_OK;

	const uint32_t length = frame_at(buffer_data(&uplink->incoming)).length;

	if (length < sizeof(struct frame) || length % 8 != 0 || length > LARGEST_REPLY)
		return fail(RPKV_IO, "the server sent a malformed frame");
	if (length <= buffer_length(&uplink->incoming))
		*frame = buffer_data(&uplink->incoming);
	return RPKV_OK;
}

void uplink_close(struct uplink *uplink)
{
	uplink_disconnect(uplink);
	buffer_free(&uplink->outgoing);
	buffer_free(&uplink->incoming);
}
