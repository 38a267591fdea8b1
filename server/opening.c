/* Opening a server's pool and store; and for a member, opening them anew once they are emptied. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "kv/engine/engine.h"
#include "kv/read/order.h"
#include "server/server.h"

/* The largest request must fit, with its copies, beside those that have come in part. */
#define LARGEST_VALUES_IN_BUDGET 8
#define POOL_WAIT_NS (10 * NS_PER_S)

/* Links are left unresolved: one that is pointed elsewhere replaces the pool too. */
static int anchor_path(const char *path, struct watch *watch)
{
	char folder[PATH_MAX] = "";

	if (path[0] != '/' && getcwd(folder, sizeof(folder)) == NULL)
		return fail_errno("cannot find the current folder; give the pool's whole path");
	snprintf(watch->path, sizeof(watch->path), "%s%s%s", folder, path[0] != '/' ? "/" : "",
	         path);
	return RPKV_OK;
}

/* The first that is not for Redis's clients, if there is one. */
static const char *address_for_kvcli(const rpkv_server *server)
{
	for (size_t i = 0; i < server->endpoint_count; i++)
		if (!scheme_is_redis(server->endpoints[i].listener->address.scheme))
			return server->endpoints[i].address;
	return server->endpoints[0].address;
}

static int open_pool(rpkv_server *server, bool *created)
{
	const char *path = server->options.pool;
	const uint64_t size = server->options.create_size;
	const uint64_t deadline_ns = clock_now_ns() + POOL_WAIT_NS;
	int status = anchor_path(path, &server->watch);

	if (status == RPKV_OK && size != 0)
		status = pool_create_if_missing(path, (struct create_options){.pool_bytes = size},
		                                deadline_ns, created);
	if (*created)
		server_log_once(server, "created an empty pool at %s", path);
	if (status == RPKV_OK)
		status = pool_open(path, POOL_WRITE, deadline_ns, &server->pool);
	if (status != RPKV_OK)
		return status;
	if (size != 0 && size - size % PAGE_BYTES != superblock_size(&server->pool.layout.super))
		server_log_once(server,
		                "ignored --size, since %s exists already, with %" PRIu64
		                "M; to change a pool's size, use kvcli grow, or kvcli copy --size",
		                path, superblock_size(&server->pool.layout.super) / MIB);
	return pool_announce_server(&server->pool, address_for_kvcli(server));
}

static int open_engine(rpkv_server *server, const struct layout *layout, struct store **store)
{
	struct store_options options = {.opens_in_parallel = true,
	                                .memory_budget = &server->memory_budget};

	if (server->member != NULL)
		options.replicas = &server->member->replicas;
	for (size_t i = 0; i < server->endpoint_count && server->member == NULL; i++) {
		const struct one_sided *one_sided =
			server->endpoints[i].listener->transport->one_sided;

		options.shareable |= one_sided != NULL;
		options.read_across_nic |= one_sided != NULL && !one_sided->shares_mappings &&
		                           server->pool.medium.kind != RPKV_MEDIUM_FILE;
	}

	int status = engine_open(layout, options, store);

	if (status != RPKV_OK)
		return status;
	while (server->options.ordered && (status = order_build(*store)) == RPKV_AGAIN)
		;
	return status;
}

static int empty_pool(struct layout *layout, const struct pool_identity *identity)
{
	errno = replica_empty(layout, identity);
	return errno == 0 ? RPKV_OK : fail_errno("cannot empty the pool");
}

/* A new file may get the inode of one that was just removed, so its time of birth counts too. */
static uint64_t identify_file(const struct pool *pool)
{
	struct statx file = {0};

	if (!S_ISREG(pool->file.st_mode))
		return 0;
	statx(pool->medium.fd, "", AT_EMPTY_PATH, STATX_BTIME, &file);
	return seeded_checksum_of(&file.stx_btime, sizeof(file.stx_btime), pool->file.st_ino);
}

static int open_store(rpkv_server *server)
{
	const char *path = server->options.pool;
	struct layout *layout = &server->pool.layout;
	const uint64_t least_memory = LARGEST_VALUES_IN_BUDGET * (uint64_t)layout->super.max_value;
	int status = RPKV_OK;

	if (server->options.max_memory < least_memory)
		return fail(RPKV_INVALID,
		            "--max-memory is too small for the largest values that %s takes; give "
		            "at least %" PRIu64 "M",
		            path, align_up(least_memory, MIB) / MIB);
	server->memory_budget.limit = (int64_t)server->options.max_memory;
	if (server->member != NULL && layout->super.membership.is_filling) {
		struct pool_identity identity = {.hash_seed = layout->super.hash_seed};

		memcpy(identity.pool_id, layout->super.pool_id, sizeof(identity.pool_id));
		status = empty_pool(layout, &identity);
	}
	if (status == RPKV_OK)
		status = open_engine(server, layout, &server->store);
	if (status == RPKV_OK && server->member != NULL) {
		server->member->file_id = identify_file(&server->pool);
		status = member_join(server->member, server->store);
	}
	return status == RPKV_OK ? RPKV_OK : fail(status, "%s: %s", path, rpkv_errmsg());
}

int server_open_store(rpkv_server *server)
{
	const char *path = server->options.pool;
	bool created = false;
	int status = RPKV_OK;

	if (server->member != NULL && server->options.create_size != 0 && access(path, F_OK) != 0)
		status = member_find_group(server->member, true);
	if (status == RPKV_OK)
		status = open_pool(server, &created);
	if (status == RPKV_OK)
		status = open_store(server);
	/* So that the same command, once mended, does not find a pool of the wrong size. */
	if (status != RPKV_OK && created && server->member != NULL && unlink(path) == 0)
		server_log_once(server, "removed that pool again");
	for (size_t i = 0; i < server->endpoint_count && status == RPKV_OK; i++)
		status = endpoint_choose_offer(server, &server->endpoints[i]);
	return status;
}

int server_empty_store(rpkv_server *server)
{
	struct layout layout = server->store->layout;

	if (member_has_data(server->member))
		server_log(server,
		           "empties its pool, which the primary's history does not continue");
	layout.super = store_superblock(server->store);
	lock_acquire(&server->store_lock);
	engine_close(server->store);
	server->store = NULL;

	int status = empty_pool(&layout, &server->member->identity);

	if (status == RPKV_OK)
		status = open_engine(server, &layout, &server->store);
	if (status == RPKV_OK)
		member_attach(server->member, server->store);
	lock_release(&server->store_lock);
	return status;
}
