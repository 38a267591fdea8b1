/* What both backends share: options, the greeting, and the order of appends. */
#include "client/handle.h"

#include "client/reply.h"
#include "kv/base/options.h"

#define DEFAULT_TIMEOUT_MS 10000
#define DEFAULT_QUEUE_DEPTH 256
#define LARGEST_QUEUE_DEPTH 65536

int handle_read_options(const rpkv_options *given, rpkv_options *options)
{
	*options = (rpkv_options)RPKV_OPTIONS_INIT;
	if (given != NULL) {
		const int status =
			options_copy(options, sizeof(*options), given, "RPKV_OPTIONS_INIT");

		if (status != RPKV_OK)
			return status;
	}
	if (options->method > RPKV_METHOD_GPSPM || options->wait > RPKV_WAIT_SLEEP ||
	    options->reads > RPKV_READS_SERVED)
		return fail(RPKV_INVALID, "the options name no known method, way of waiting or "
		                          "kind of read; use rpkv.h's constants");
	if (options->queue_depth > LARGEST_QUEUE_DEPTH)
		return fail(RPKV_INVALID, "the queue depth is above the limit of %d; lower it",
		            LARGEST_QUEUE_DEPTH);
	if (options->writer_name != NULL &&
	    (options->writer_name[0] == '\0' || strlen(options->writer_name) > MAX_WRITER_NAME))
		return fail(RPKV_INVALID,
		            "a writer's name has 1 to %d bytes; choose another, or none",
		            MAX_WRITER_NAME);
	if (options->timeout_ms == 0)
		options->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (options->queue_depth == 0)
		options->queue_depth = DEFAULT_QUEUE_DEPTH;
	return RPKV_OK;
}

int handle_check_pool_path(const char *path)
{
	struct address address;
	const int status = parse_address(path != NULL ? path : "", &address);

	if (status == RPKV_OK && address.scheme != SCHEME_PATH)
		return fail(RPKV_INVALID, "this takes a pool's path, not a server's address; "
		                          "run it where the pool is");
	return status;
}

struct create_options handle_create_options(const rpkv_options *options)
{
	return (struct create_options){
		.pool_bytes = options->pool_size,
		.max_value = options->max_value,
		.needs_apm = options->method == RPKV_METHOD_APM,
		.needs_power_loss = options->require_power_loss,
	};
}

void handle_fail_appends(rpkv *db, uint64_t number, int status)
{
	if (db->append_failure != RPKV_OK && db->append_failed_at <= number)
		return;
	/* Those that follow certainly do not happen, so they must not say that they may have. */
	db->append_failure = status == RPKV_UNKNOWN ? RPKV_IO : status;
	db->append_failed_at = number;
}

void handle_answer(rpkv *db, struct frame reply)
{
	struct op *op = op_at(db, db->finished++);

	op->has_reply = true;
	if (op->kind == OP_APPEND && reply.status != RPKV_OK)
		handle_fail_appends(db, db->finished, reply.status);
}

int handle_refuse_append(const rpkv *db)
{
	return fail(db->append_failure,
	            "an earlier append failed (%s), and this one would leave a hole; "
	            "call rpkv_sync to append again",
	            rpkv_strerror(db->append_failure));
}

int handle_greet(const rpkv *db, struct hello hello, struct buffer *out)
{
	uint8_t payload[sizeof(hello) + MAX_WRITER_NAME];

	hello.protocol = PROTOCOL_VERSION;
	hello.format = RECORD_FORMAT;
	hello.abilities |= HELLO_ANSWERS_RECALLS | HELLO_TAKES_VIEW_EXTRAS | HELLO_MAPS_GROWTH |
	                   HELLO_FOLLOWS_PRIMARY;
	memcpy(hello.pool_id, db->store.pool_id, sizeof(hello.pool_id));
	hello.needs = (db->options.method == RPKV_METHOD_APM ? WELCOME_APM : 0U) |
	              (db->options.require_power_loss ? WELCOME_SURVIVES_POWER_LOSS : 0U) |
	              (db->options.reads == RPKV_READS_ONE_SIDED ? WELCOME_VIEW : 0U);
	hello.name_stamp = db->store.name_stamp;
	hello.name_length = (uint32_t)strlen(db->writer_name);
	memcpy(payload, &hello, sizeof(hello));
	memcpy(payload + sizeof(hello), db->writer_name, hello.name_length);
	return frame_append(out, FRAME_HELLO, payload, sizeof(hello) + hello.name_length);
}

int handle_welcome(rpkv *db, const uint8_t *frame)
{
	struct welcome welcome;
	char text[ERROR_TEXT_BYTES];
	const int status = reply_status(frame);

	if (status != RPKV_OK)
		return status;
	if (!frame_payload(frame, &welcome, sizeof(welcome)) ||
	    welcome.protocol != PROTOCOL_VERSION || welcome.max_value > RPKV_LARGEST_MAX_VALUE)
		return fail(
			RPKV_UNSUPPORTED,
			"the server's greeting is not of this protocol; upgrade the older side");
	if (db->options.method == RPKV_METHOD_APM && !(welcome.flags & WELCOME_APM))
		return fail(RPKV_UNSUPPORTED, "APM is not on offer: %s",
		            reply_text(frame, sizeof(struct frame) + sizeof(welcome), text));
	if (db->options.require_power_loss && !(welcome.flags & WELCOME_SURVIVES_POWER_LOSS))
		return fail(RPKV_UNSUPPORTED, VOLATILE_MEDIUM);
	db->store = welcome;
	return RPKV_OK;
}
