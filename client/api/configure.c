/* The calls that change a pool's format, history and size. */
#include "client/queue.h"

static int configure(rpkv *db, enum configured what, uint64_t bytes)
{
	const struct configure_request request = {.what = what, .bytes = bytes};
	int status = queue_begin_change(db);

	for (uint64_t is_done = false; status == RPKV_OK && !is_done;) {
		const uint8_t *reply = NULL;

		status = queue_request(db, FRAME_CONFIGURE, &request, sizeof(request), &reply);
		if (status == RPKV_OK && !frame_payload(reply, &is_done, sizeof(is_done)))
			status = fail_malformed_reply();
	}
	return status;
}

int rpkv_upgrade(rpkv *db)
{
	return configure(db, CONFIGURE_FORMAT, 0);
}

int rpkv_keep_history(rpkv *db, uint64_t bytes)
{
	return configure(db, CONFIGURE_HISTORY, bytes);
}

int rpkv_grow(rpkv *db, uint64_t pool_bytes)
{
	return configure(db, CONFIGURE_SIZE, pool_bytes);
}
