/* The calls that show and end a server's connections. */
#include "client/queue.h"
#include "kv/wire/group_message.h"

int rpkv_clients(rpkv *db, rpkv_client_visitor *visit, void *context)
{
	const uint8_t *reply = NULL;

	if (visit == NULL)
		return fail(RPKV_INVALID, "rpkv_clients needs a visitor");

	const int status = queue_request(db, FRAME_CLIENTS, NULL, 0, &reply);

	for (size_t offset = sizeof(struct frame);
	     status == RPKV_OK && offset + sizeof(rpkv_client) <= frame_at(reply).length;
	     offset += sizeof(rpkv_client)) {
		rpkv_client client;

		memcpy(&client, reply + offset, sizeof(client));
		END_TEXT(client.peer);
		END_TEXT(client.name);
		visit(context, &client);
	}
	return status;
}

int rpkv_dismiss_client(rpkv *db, uint64_t id)
{
	const uint8_t *reply = NULL;

	return queue_request(db, FRAME_DISMISS, &id, sizeof(id), &reply);
}
