/* What a listener's clients are offered, and how their leases are exposed. */
#include <stdio.h>

#include "kv/segment.h"
#include "server/server.h"

_Static_assert(sizeof(struct region_key) == REGION_KEY_BYTES, "keys travel in the engine's frames");

struct region server_pool_region(const rpkv_server *server, uint8_t *base, uint64_t length)
{
	return (struct region){
		.base = base,
		.length = length,
		.fd = server->pool.medium.fd,
		.file_bytes = server->pool.layout.super.pool_bytes,
		.file_offset = (uint64_t)(base - server->pool.layout.base),
	};
}

/* Whether this memory can be exposed at all, which on fsdax depends on the NIC. */
static int probe(const rpkv_server *server, const struct entrance *entrance)
{
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;
	struct region region =
		server_pool_region(server, server->store->segments[0].base, PAGE_BYTES);
	struct exposure *exposure = NULL;

	region.writable = true;

	const int status = one_sided->expose(entrance->listener, &region, &exposure);

	if (status == RPKV_OK)
		one_sided->revoke(exposure);
	return status;
}

void entrance_choose_offer(rpkv_server *server, struct entrance *entrance)
{
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;

	if (one_sided == NULL) {
		entrance->apm_refusal = "this transport carries only messages, which the server "
					"flushes; use method gpspm, or shm:// or rdma://";
	} else if (server->pool.medium.kind == RPKV_MEDIUM_FILE) {
		/* Never exposed: a NIC does not dirty pages, so a sync would skip what it wrote. */
		entrance->apm_refusal = APM_NEEDS_MEMORY;
	} else if (probe(server, entrance) == RPKV_UNSUPPORTED) {
		snprintf(entrance->refusal_text, sizeof(entrance->refusal_text), "%s",
		         rpkv_errmsg());
		entrance->apm_refusal = entrance->refusal_text;
	} else {
		entrance->offers_leases = true;
		if (entrance->listener->flush_refusal != NULL)
			entrance->apm_refusal = entrance->listener->flush_refusal;
		else if (one_sided->flush_needs_operator && !server->options.direct_write_to_pmem)
			entrance->apm_refusal =
				"a NIC's writes may stop in the server's caches; turn DDIO off and "
				"start kvserver with --direct-write-to-pmem, or use method gpspm";
	}
	if (one_sided != NULL && entrance->apm_refusal != NULL)
		server_log_once(server, "%s offers no APM: %s", entrance->address,
		                entrance->apm_refusal);
}

static void revoke_lease(void *exposure)
{
	((struct exposure *)exposure)->transport->one_sided->revoke(exposure);
}

static int expose_lease(void *context, const struct store *store, const struct segment *segment,
                        void **exposed)
{
	struct connection *connection = context;
	struct entrance *entrance = connection->entrance;
	rpkv_server *server = connection->loop->server;
	const struct one_sided *one_sided = entrance->listener->transport->one_sided;
	struct region region = server_pool_region(server, segment->base + segment->tail,
	                                          segment_room(store, segment));
	struct exposure *exposure = NULL;
	struct region_key key;

	region.writable = true;
	region.guard_offset = (uintptr_t)layout_guard(&store->layout, segment->number) -
	                      (uintptr_t)store->layout.base;
	region.guard_value = segment->stored.lease_nonce;

	int status = one_sided->expose(entrance->listener, &region, &exposure);

	if (status == RPKV_BUSY && !atomic_flag_test_and_set(&entrance->told_of_locked_memory))
		server_log_once(server, "%s: some clients will write by messages: %s",
		                entrance->address, rpkv_errmsg());
	if (status != RPKV_OK)
		return status;
	*exposed = exposure;
	status = one_sided->grant(connection->link, exposure, &key);
	if (status == RPKV_OK)
		memcpy(connection->session.lease_key, key.bytes, sizeof(key.bytes));
	return status;
}

static void summon(void *context)
{
	struct connection *connection = context;

	atomic_store(&connection->summoned, true);
	loop_wake(connection->loop);
}

struct session_host entrance_host(struct connection *connection)
{
	const struct entrance *entrance = connection->entrance;

	return (struct session_host){
		.medium = &connection->loop->server->pool.medium,
		.apm_refusal = entrance->apm_refusal,
		.access = {connection, entrance->offers_leases ? expose_lease : NULL, revoke_lease},
		.wake = summon,
		.show = view_show,
		.damaged = server_report_damage,
		.refused = server_report_refusal,
	};
}
