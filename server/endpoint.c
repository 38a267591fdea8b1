/* What a listener's clients are offered, and how their leases are exposed. */
#include <stdio.h>
#include <stdlib.h>

#include "kv/log/segment.h"
#include "server/server.h"

_Static_assert(sizeof(struct region_key) == REGION_KEY_BYTES, "keys travel in the engine's frames");

/* Whether this memory can be exposed at all, which on fsdax depends on the NIC. */
static int try_exposing(const rpkv_server *server, const struct endpoint *endpoint)
{
	const struct one_sided *one_sided = endpoint->listener->transport->one_sided;
	struct region region =
		server_pool_region(server, server->store->segments[0].base, PAGE_BYTES);
	struct exposure *exposure = NULL;

	region.writable = true;

	const int status = one_sided->expose(endpoint->listener, &region, &exposure);

	if (status == RPKV_OK)
		one_sided->revoke(exposure);
	return status;
}

int endpoint_choose_offer(rpkv_server *server, struct endpoint *endpoint)
{
	const struct one_sided *one_sided = endpoint->listener->transport->one_sided;

	if (one_sided == NULL) {
		endpoint->apm_refusal = "this transport carries only messages, which the server "
					"flushes; use method gpspm, or shm:// or rdma://";
	} else if (server->pool.medium.kind == RPKV_MEDIUM_FILE) {
		/* Never exposed: a NIC does not dirty pages, so a sync would skip what it wrote. */
		endpoint->apm_refusal = APM_NEEDS_MEMORY;
	} else if (try_exposing(server, endpoint) == RPKV_UNSUPPORTED) {
		snprintf(endpoint->refusal_text, sizeof(endpoint->refusal_text), "%s",
		         rpkv_errmsg());
		endpoint->apm_refusal = endpoint->refusal_text;
	} else {
		endpoint->offers_leases = true;
		if (endpoint->listener->flush_refusal != NULL)
			endpoint->apm_refusal = endpoint->listener->flush_refusal;
		else if (one_sided->flush_needs_operator && !server->options.direct_write_to_pmem)
			endpoint->apm_refusal =
				"a NIC's writes may stop in the server's caches; turn DDIO off and "
				"start kvserver with --direct-write-to-pmem, or use method gpspm";
	}
	if (one_sided != NULL && endpoint->apm_refusal != NULL)
		server_log_once(server, "%s offers no APM: %s", endpoint->address,
		                endpoint->apm_refusal);
	if (one_sided == NULL || !endpoint->offers_leases || one_sided->shares_mappings)
		return RPKV_OK;
	endpoint->kept_segments =
		calloc(server->store->most_segments, sizeof(*endpoint->kept_segments));
	return endpoint->kept_segments == NULL ? fail_memory() : RPKV_OK;
}

static int expose_lease(void *context, const struct store *store, const struct segment *segment,
                        bool ahead, void **exposure)
{
	struct connection *connection = context;
	struct endpoint *endpoint = connection->endpoint;
	rpkv_server *server = connection->loop->server;
	struct registration *registration = NULL;
	struct registration_order order = {
		.listener = endpoint->listener,
		.region = server_pool_region(server, segment->base + segment->tail,
	                                     segment_room(store, segment)),
		.prefault = {segment->base,
	                     segment->prepared_bytes == store->segment_bytes ? 0
	                                                                     : store->segment_bytes,
	                     false},
		.optional = ahead,
		.holder = connection,
	};

	order.region.writable = true;
	order.region.guard_offset = superblock_guard_offset(&store->layout.super, segment->number);
	order.region.guard_value = segment->stored.lease_nonce;
	/* Only a whole segment is ever leased again as the same range. */
	if (endpoint->kept_segments != NULL && segment->tail == 0) {
		order.shelf = &endpoint->kept_segments[segment->number];
		connection->has_leased = true;
	}

	const int status = registrar_order(&server->registrar, &order, &registration);

	*exposure = registration;
	return status;
}

static int grant_lease(void *context, void *exposure, uint8_t key[REGION_KEY_BYTES])
{
	struct connection *connection = context;
	struct endpoint *endpoint = connection->endpoint;
	const struct registration *registration = exposure;
	const int status = registration_grant(&connection->link, registration, key);

	if (status == RPKV_BUSY && !atomic_flag_test_and_set(&endpoint->told_of_locked_memory))
		server_log_once(connection->loop->server,
		                "%s: some clients will wait for leases, or write by messages: %s",
		                endpoint->address, rpkv_errmsg());
	return status;
}

static void release_lease(void *exposure)
{
	registration_release(exposure);
}

static void disconnect(void *context)
{
	shared_link_sever(&((struct connection *)context)->link);
}

static void wake_connection(void *context)
{
	struct connection *connection = context;

	atomic_store(&connection->wake_requested, true);
	loop_wake(connection->loop);
}

struct session_host endpoint_host(struct connection *connection)
{
	const struct endpoint *endpoint = connection->endpoint;
	const struct one_sided *one_sided = endpoint->listener->transport->one_sided;

	return (struct session_host){
		.medium = &connection->loop->server->pool.medium,
		.peer = connection->link.link->peer,
		.builds_records = scheme_is_redis(endpoint->listener->address.scheme),
		.shares_mappings = one_sided != NULL && one_sided->shares_mappings,
		.apm_refusal = endpoint->apm_refusal,
		.access = {.context = connection,
	                   .expose = endpoint->offers_leases ? expose_lease : NULL,
	                   .grant = grant_lease,
	                   .release = release_lease,
	                   .disconnect = connection->link.severable ? disconnect : NULL},
		.wake = wake_connection,
		.show = view_show,
		.damaged = server_report_damage,
		.refused = server_report_refusal,
	};
}
