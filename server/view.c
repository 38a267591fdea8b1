/* Exposing the table and the pool for one-sided gets: once for a listener, when first asked. */
#include "server/server.h"

static int expose_pool(const rpkv_server *server, struct entrance *entrance)
{
	const struct superblock *super = &server->pool.layout.super;
	uint64_t end = 0;

	for (uint32_t i = 0; i < super->extent_count; i++)
		end = max_u64(end, super->extents[i].offset + (uint64_t)super->extents[i].segments *
		                                                      super->segment_bytes);

	const struct region region = server_pool_region(
		server, server->pool.layout.base + super->root_offset, end - super->root_offset);

	return entrance->listener->transport->one_sided->expose(entrance->listener, &region,
	                                                        &entrance->shown.pool);
}

/* A NIC pins what it may read, so it gets only the part in use. Older, shorter views stay valid. */
static int expose_table(const struct table *table, struct entrance *entrance)
{
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;
	struct shown *shown = &entrance->shown;
	const bool whole =
		one_sided->shares_mappings || shown->table_count + 1 == COUNT_OF(shown->tables);
	const struct region region = {.base = table->shards,
	                              .length =
	                                      whole ? table->mapped_bytes : table_used_bytes(table),
	                              .fd = table->fd,
	                              .file_bytes = table->mapped_bytes};

	if (shown->table_bytes >= region.length)
		return RPKV_OK;

	const int status =
		one_sided->expose(entrance->listener, &region, &shown->tables[shown->table_count]);

	if (status == RPKV_OK) {
		shown->table_count++;
		shown->table_bytes = region.length;
	}
	return status;
}

static int grant(struct connection *connection, struct exposure *exposure,
                 uint8_t bytes[REGION_KEY_BYTES])
{
	struct region_key key;
	const int status =
		connection->link->transport->one_sided->grant(connection->link, exposure, &key);

	if (status == RPKV_OK)
		memcpy(bytes, key.bytes, sizeof(key.bytes));
	return status;
}

int view_show(void *context, struct view *view)
{
	struct connection *connection = context;
	struct entrance *entrance = connection->entrance;
	struct shown *shown = &entrance->shown;
	const rpkv_server *server = connection->loop->server;
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;

	if (one_sided == NULL)
		return fail(RPKV_UNSUPPORTED, "this transport carries only messages; use served "
		                              "reads, or shm:// or rdma://");
	if (server->pool.medium.kind == RPKV_MEDIUM_FILE && !one_sided->shares_mappings)
		return fail(RPKV_UNSUPPORTED, "an ordinary file is never exposed to a NIC; use "
		                              "served reads, or a pool on DAX or tmpfs");
	lock_acquire(&shown->lock);

	int status = shown->pool == NULL ? expose_pool(server, entrance) : RPKV_OK;

	if (status == RPKV_OK)
		status = expose_table(&server->store->table, entrance);
	if (status == RPKV_OK)
		status = grant(connection, shown->tables[shown->table_count - 1], view->table_key);
	if (status == RPKV_OK)
		status = grant(connection, shown->pool, view->pool_key);
	lock_release(&shown->lock);
	if (status == RPKV_BUSY && !atomic_flag_test_and_set(&entrance->told_of_locked_memory))
		server_log(connection->loop->server, "%s: clients will read by messages: %s",
		           entrance->address, rpkv_errmsg());
	return status;
}

void view_withdraw(struct entrance *entrance)
{
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;
	struct shown *shown = &entrance->shown;

	if (shown->pool != NULL)
		one_sided->revoke(shown->pool);
	for (size_t i = 0; i < shown->table_count; i++)
		one_sided->revoke(shown->tables[i]);
}
