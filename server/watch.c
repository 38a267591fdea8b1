/* Watching over the pool and the store, and telling the operator what has become of them. */
#include <inttypes.h>

#include "kv/engine/engine.h"
#include "kv/pool/watch.h"
#include "kv/write/witness.h"
#include "server/server.h"

/* Often enough that a request which comes after the file was cut finds that noticed. */
#define CHECK_FILE_NS NS_PER_MS
#define CHECK_PATH_NS (500 * NS_PER_MS)

static void give_up_pool(rpkv_server *server, int cause)
{
	/* First, so that a rescue from this server has the appends that were acknowledged. */
	if (server->pool.mapping->file_bytes == server->pool.mapping->bytes)
		leases_seize_all(server->store);
	store_note_result(server->store, cause);
}

static void watch_file(rpkv_server *server, uint64_t now_ns)
{
	struct watch *watch = &server->watch;
	int cause = pool_check_file(&server->pool, server->store->epoch);

	/* An idle server wakes only to look, and should not keep dirtying a page of its disk. */
	if (cause == 0 && now_ns < watch->looked_at_ns + CHECK_PATH_NS / 2)
		pool_beat(&server->pool);
	watch->looked_at_ns = now_ns;
	if (cause != 0 && cause != POOL_WAS_REMOVED)
		atomic_store(&watch->lost_contents, true);
	if (now_ns >= watch->path_due_ns && server->pool.file.st_nlink > 0) {
		const enum pool_naming naming = pool_check_path(&server->pool, watch->path);

		watch->path_due_ns = now_ns + CHECK_PATH_NS / 2;
		if (naming == POOL_DISPLACED && cause != POOL_WAS_CUT_SHORT)
			cause = POOL_WAS_REPLACED;
		if (naming == POOL_MOVED && cause == 0 && !watch->moved)
			server_log_once(
				server,
				"the pool was moved from %s, and is still served; give its new "
				"path at the next start",
				watch->path);
		watch->moved = naming == POOL_MOVED;
	}
	if (cause != 0 && engine_health(server->store).failure == 0)
		give_up_pool(server, cause);
}

static void watch_store(rpkv_server *server)
{
	struct watch *watch = &server->watch;
	struct store *store = server->store;
	const struct engine_health health = engine_health(store);
	const bool refused = engine_take_refusal(store);

	if (health.failure != 0 && !watch->told_of_failure) {
		watch->told_of_failure = true;
		/* A client with a lease would go on calling its appends durable. */
		leases_seize_all(store);
		witnesses_revoke_all(store);
		store_note_result(store, health.failure);
		server_log_once(server, "the store is now read-only: %s", rpkv_errmsg());
	}
	if (refused && !watch->told_of_full) {
		watch->told_of_full = true;
		server_log(server,
		           "the pool is full, and refuses writes that add live bytes; delete "
		           "keys, or make it larger with kvcli grow or kvcli copy");
	} else if (!refused && health.has_room) {
		watch->told_of_full = false;
	}
	if (health.damaged_segments > watch->damaged_segments) {
		watch->damaged_segments = health.damaged_segments;
		server_log(
			server,
			"the cleaner cannot free a damaged segment (%" PRId64
			" so far), and the pool will not open again; take a copy from this server "
			"now, or later use kvcli copy --salvage",
			health.damaged_segments);
	}
}

void watch_over_pool(struct loop *loop, uint64_t now_ns)
{
	rpkv_server *server = loop->server;

	loop->watch_due_ns = now_ns + CHECK_FILE_NS;
	loop->wake_to_watch_ns = loop == server->loops ? now_ns + CHECK_PATH_NS : NEVER;
	lock_acquire(&server->watch.lock);
	watch_file(server, now_ns);
	watch_store(server);
	lock_release(&server->watch.lock);
}
