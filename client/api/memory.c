/* The calls that let a NIC reach the caller's own memory. */
#include "client/queue.h"

int rpkv_register(rpkv *db, void *memory, size_t length)
{
	const struct destination range = {memory, length};
	int status = queue_begin_call(db);

	if (status != RPKV_OK)
		return status;
	if (memory == NULL || length == 0 || length > UINTPTR_MAX - (uintptr_t)memory)
		return fail(RPKV_INVALID, "rpkv_register needs memory and its length; pass both");
	if (buffer_reserve(&db->registered, sizeof(range)) == NULL)
		return RPKV_IO;
	if (db->backend->register_memory != NULL)
		status = db->backend->register_memory(db, range);
	return status != RPKV_OK ? status : buffer_append(&db->registered, &range, sizeof(range));
}

int rpkv_unregister(rpkv *db, void *memory)
{
	const int status = queue_begin_call(db);

	if (status != RPKV_OK)
		return status;
	for (size_t i = handle_registered_count(db); i-- > 0;) {
		struct destination *ranges = handle_registered(db);

		if (ranges[i].bytes != memory)
			continue;
		queue_finish_all(db);
		if (db->backend->unregister_memory != NULL)
			db->backend->unregister_memory(db, memory);
		memmove(ranges + i, ranges + i + 1,
		        (handle_registered_count(db) - i - 1) * sizeof(*ranges));
		buffer_truncate(&db->registered, buffer_length(&db->registered) - sizeof(*ranges));
		return RPKV_OK;
	}
	return fail(RPKV_INVALID, "that memory is not registered with this handle; "
	                          "pass the address that rpkv_register was given");
}
