/* Opening and closing the service and its clients, and the memory that they hold. */
#include <stdlib.h>

#include "kv/base/clock.h"
#include "server/redis/commands/handlers.h"
#include "server/redis/lua/cache.h"
#include "server/redis/lua/interpreter.h"
#include "server/redis/redis.h"

#define UNAUTHENTICATED_LIMIT (8 * KIB)
#define TIME_LIMIT_NS NS_PER_S

int redis_service_open(struct gate *gate, uint32_t max_connections, struct redis_service **service)
{
	struct redis_service *opened = calloc(1, sizeof(*opened));

	if (opened == NULL || (opened->plain_locale = newlocale(LC_ALL_MASK, "C", NULL)) == NULL) {
		free(opened);
		return fail_memory();
	}
	opened->gate = gate;
	opened->max_connections = max_connections;
	opened->time_limit_ns = TIME_LIMIT_NS;
	opened->started_ns = clock_now_ns();
	random_fill(opened->run_id, sizeof(opened->run_id));
	commands_install(opened);
	*service = opened;
	return RPKV_OK;
}

void redis_service_close(struct redis_service *service)
{
	if (service == NULL)
		return;
	while (service->idle_workspaces != NULL) {
		struct workspace *workspace = service->idle_workspaces;

		service->idle_workspaces = workspace->next;
		resp_reader_free(&workspace->queued_reader);
		interpreter_close(workspace->interpreter);
		transaction_free(&workspace->transaction);
		free(workspace);
	}
	script_cache_free(&service->scripts);
	freelocale(service->plain_locale);
	free(service);
}

struct workspace *workspace_borrow(struct redis_service *service)
{
	lock_acquire(&service->workspaces_lock);

	struct workspace *workspace = service->idle_workspaces;

	if (workspace != NULL)
		service->idle_workspaces = workspace->next;
	lock_release(&service->workspaces_lock);
	return workspace != NULL ? workspace : calloc(1, sizeof(*workspace));
}

void workspace_return(struct redis_service *service, struct workspace *workspace)
{
	transaction_forget(&workspace->transaction);
	lock_acquire(&service->workspaces_lock);
	workspace->next = service->idle_workspaces;
	service->idle_workspaces = workspace;
	lock_release(&service->workspaces_lock);
}

void redis_open(struct redis *redis, struct session *session, struct redis_service *service,
                uint16_t port)
{
	*redis = (struct redis){.session = session,
	                        .service = service,
	                        .port = port,
	                        .reader.limit = UNAUTHENTICATED_LIMIT};
	session->sender.stops_at_conflict = true;
	atomic_fetch_add(&service->counts.connections, 1);
	if (!gate_has_secret(service->gate))
		redis_admit(redis);
}

size_t redis_memory_bytes(const struct redis *redis, size_t input_bytes)
{
	const struct session *session = redis->session;

	return redis->reader.words.capacity + redis->reader.unquoted.capacity +
	       max_u64(redis->frames.capacity + session->staged.capacity,
	               min_u64(input_bytes, redis->reader.limit)) +
	       max_u64(redis->out.capacity,
	               buffer_length(&redis->out) + buffer_length(&session->out)) +
	       redis->steps.capacity + redis->marks.capacity + redis->queued.capacity +
	       redis->watched.capacity + redis->ran.capacity + redis->walk.found.capacity;
}

static void give_back(struct redis *redis, void (*shrink)(struct buffer *buffer))
{
	struct buffer *const buffers[] = {&redis->out,   &redis->queued,       &redis->watched,
	                                  &redis->ran,   &redis->frames,       &redis->steps,
	                                  &redis->marks, &redis->walk.pattern, &redis->walk.found};

	resp_reader_free(&redis->reader);
	buffer_free(&redis->session->staged);
	for (size_t i = 0; i < COUNT_OF(buffers); i++)
		shrink(buffers[i]);
}

void redis_trim(struct redis *redis)
{
	give_back(redis, buffer_trim);
}

void redis_close(struct redis *redis)
{
	give_back(redis, buffer_free);
}
