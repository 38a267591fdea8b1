/*
 * Exposing the table and the pool for one-sided gets: once for a listener, when first asked. They
 * stay exposed until every link is closed, so a reader's key never comes to mean other memory.
 */
#include "kv/pool/growth.h"
#include "server/server.h"

struct region server_pool_region(const rpkv_server *server, uint8_t *base, uint64_t length)
{
	return (struct region){
		.base = base,
		.length = length,
		.persistent = server->pool.medium.kind == RPKV_MEDIUM_DEVDAX ||
	                      server->pool.medium.kind == RPKV_MEDIUM_FSDAX,
		.fd = server->pool.medium.fd,
		.file_bytes = server->store->pool_bytes,
		.file_offset = (uint64_t)(base - growth_base_of(&server->pool.medium, base)),
	};
}

static struct region pool_region(const rpkv_server *server)
{
	const struct layout *layout = &server->store->layout;
	const struct superblock *super = &layout->super;
	const uint64_t bytes = server->store->pool_bytes;
	uint64_t end = bytes > super->pool_bytes ? bytes : 0;

	for (uint32_t i = 0; i < super->extent_count; i++)
		end = max_u64(end, super->extents[i].offset + (uint64_t)super->extents[i].segments *
		                                                      super->segment_bytes);

	/* The mapping that has its end has all of it. */
	uint8_t *base = layout_at(layout, end - 1) - (end - 1);

	return server_pool_region(server, base + super->root_offset, end - super->root_offset);
}

/* Orders the region unless that has been done. After a failure, the next asker tries again. */
static int expose(struct connection *connection, struct region region,
                  struct registration **registration)
{
	const struct registration_order order = {.listener = connection->endpoint->listener,
	                                         .region = region};
	int status = RPKV_OK;

	if (*registration == NULL)
		status =
			registrar_order(&connection->loop->server->registrar, &order, registration);
	if (status == RPKV_OK)
		status = registration_status(*registration);
	if (status != RPKV_OK && status != RPKV_AGAIN) {
		registration_release(*registration);
		*registration = NULL;
	}
	return status;
}

static struct registration *longest(const struct lengthening *exposed)
{
	return exposed->ready[exposed->count - 1];
}

/* For memory that grows. Older, shorter views stay valid. */
static int expose_longer(struct connection *connection, struct region region,
                         struct lengthening *exposed)
{
	while (exposed->count == 0 || longest(exposed)->order.region.length < region.length) {
		if (exposed->count == COUNT_OF(exposed->ready))
			return fail(RPKV_UNSUPPORTED, "the pool has grown too often for one-sided "
			                              "gets; restart the server");

		const int status = expose(connection, region, &exposed->next);

		if (status != RPKV_OK)
			return status;
		exposed->ready[exposed->count++] = exposed->next;
		exposed->next = NULL;
	}
	return RPKV_OK;
}

/* A NIC pins what it may read, so it gets only the part in use. */
static int expose_table(struct connection *connection, const struct table *table, bool whole)
{
	struct lengthening *exposed = &connection->endpoint->exposures.table;
	const bool is_last = whole || exposed->count + 1 == COUNT_OF(exposed->ready);
	const uint64_t length = is_last ? table->mapped_bytes : table_used_bytes(table);

	return expose_longer(connection,
	                     (struct region){.base = table->shards,
	                                     .length = length,
	                                     .fd = table->fd,
	                                     .file_bytes = table->mapped_bytes},
	                     exposed);
}

static int show_change_counts(struct connection *connection, const struct table *table,
                              struct view_extras *extras)
{
	struct read_exposures *exposures = &connection->endpoint->exposures;
	const struct region region = {
		.base = table->change_counts, .length = table_change_counts_bytes(table), .fd = -1};
	const int status = expose(connection, region, &exposures->change_counts);

	extras->change_count_bits = table->change_count_bits;
	return status != RPKV_OK ? status
	                         : registration_grant(&connection->link, exposures->change_counts,
	                                              extras->change_counts_key);
}

int view_show(void *context, struct view *view, struct view_extras *extras)
{
	struct connection *connection = context;
	struct endpoint *endpoint = connection->endpoint;
	struct read_exposures *exposures = &endpoint->exposures;
	rpkv_server *server = connection->loop->server;
	const struct table *table = &server->store->table;
	const struct one_sided *one_sided = endpoint->listener->transport->one_sided;

	if (one_sided == NULL)
		return fail(RPKV_UNSUPPORTED, "this transport carries only messages; use served "
		                              "reads, or shm:// or rdma://");
	if (server->member != NULL)
		return fail(RPKV_UNSUPPORTED, "only a group's primary can tell whether it still is "
		                              "that; use served reads");
	if (atomic_load(&server->watch.lost_contents))
		return fail(RPKV_UNSUPPORTED,
		            "the pool's file was cut short or overwritten; see the "
		            "server's log");
	if (server->pool.medium.kind == RPKV_MEDIUM_FILE && !one_sided->shares_mappings)
		return fail(RPKV_UNSUPPORTED, "an ordinary file is never exposed to a NIC; use "
		                              "served reads, or a pool on DAX or tmpfs");

	lock_acquire(&exposures->lock);

	int status = expose_longer(connection, pool_region(server), &exposures->pool);

	if (status == RPKV_OK)
		status = expose_table(connection, table, one_sided->shares_mappings);
	if (status == RPKV_OK && extras != NULL && !one_sided->shares_mappings)
		status = show_change_counts(connection, table, extras);
	if (status == RPKV_OK)
		status = registration_grant(&connection->link, longest(&exposures->table),
		                            view->table_key);
	if (status == RPKV_OK)
		status = registration_grant(&connection->link, longest(&exposures->pool),
		                            view->pool_key);
	lock_release(&exposures->lock);

	if (status == RPKV_BUSY && !atomic_flag_test_and_set(&endpoint->told_of_locked_memory))
		server_log(server, "%s: clients will read by messages: %s", endpoint->address,
		           rpkv_errmsg());
	return status;
}

static void release_all(struct lengthening *exposed)
{
	registration_release(exposed->next);
	for (size_t i = 0; i < exposed->count; i++)
		registration_release(exposed->ready[i]);
}

void view_withdraw(struct endpoint *endpoint)
{
	release_all(&endpoint->exposures.pool);
	release_all(&endpoint->exposures.table);
	registration_release(endpoint->exposures.change_counts);
}
