/* Requests that change the pool itself: its format, its history and its size. */
#include "kv/base/error.h"
#include "kv/engine/configure.h"
#include "kv/session/session.h"

static int configure(struct store *store, const struct configure_request *request)
{
	switch (request->what) {
	case CONFIGURE_FORMAT:
		return configure_upgrade(store);
	case CONFIGURE_HISTORY:
		return configure_history(store, request->bytes);
	case CONFIGURE_SIZE:
		return configure_growth(store, request->bytes);
	default:
		return fail(RPKV_UNSUPPORTED, "the server does not know that setting; upgrade it");
	}
}

int session_configure(struct session *session, const struct commit_queue *queue,
                      const uint8_t *frame)
{
	struct configure_request request;

	if (!frame_payload(frame, &request, sizeof(request)))
		return fail_malformed();
	if (queue->defers)
		return NEEDS_ERRAND;

	const int status = configure(session->store, &request);
	const uint64_t is_done = status == RPKV_OK;

	return status == RPKV_OK || status == RPKV_AGAIN
	               ? frame_append(&session->out, FRAME_CONFIGURE, &is_done, sizeof(is_done))
	               : frame_append_failure(&session->out, FRAME_CONFIGURE, status);
}
