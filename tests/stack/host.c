#include "tests/stack/host.h"

#include "client/reply.h"
#include "kv/engine/engine.h"
#include "kv/read/read.h"
#include "tests/sim/verdict.h"
#include "tests/stack/mappings.h"
#include "tests/stack/oracle.h"
#include "tests/support/wrap.h"

#define LONGEST_BOOT_NS (4 * NS_PER_MS)
#define LONGEST_JOB_NS (2 * NS_PER_MS)

struct host host;
static struct device after_crash;

static uint64_t wall_ms(void *context)
{
	(void)context;
	return simulated_ns / NS_PER_MS;
}

static struct layout layout_on(struct device *device)
{
	struct layout layout = {.base = device->visible, .platform = device_platform(device)};

	memcpy(&layout.super, device->visible, sizeof(layout.super));
	layout.platform.wall_ms = layout.platform.steady_ms = wall_ms;
	return layout;
}

static void pause_at_persist(void *observer)
{
	(void)observer;
	host.persisting = true;
	actor_sleep(0, NULL, NULL);
	host.persisting = false;
}

WRAP(int, pool_open, const char *path, enum pool_access access, uint64_t deadline_ns,
     struct pool *pool)
{
	(void)path, (void)access, (void)deadline_ns;
	host.device.before_persist = pause_at_persist;
	pool->layout = layout_on(&host.device);
	pool->layout.platform.is_client_locked = mappings_are_held;
	pool->medium = (struct medium){.kind = host.disk ? RPKV_MEDIUM_FILE : RPKV_MEDIUM_DEVDAX,
	                               .survives_power_loss = true,
	                               .fd = POOL_FD,
	                               .bytes = SMALL_POOL_BYTES,
	                               .base = host.device.visible};
	return RPKV_OK;
}

WRAP(int, pool_announce_server, struct pool *pool, const char *address)
{
	(void)pool, (void)address;
	return RPKV_OK;
}

WRAP(void, pool_close, struct pool *pool)
{
	(void)pool;
}

/* No real pool is this small. */
WRAP(int, superblock_check, const struct superblock *super)
{
	const struct superblock own =
		superblock_in_format((const struct superblock *)host.device.visible, super->format);

	return memcmp(super, &own, sizeof(own)) == 0 ? RPKV_OK : REAL(superblock_check)(super);
}

WRAP(void, loop_wake, struct loop *loop)
{
	(void)loop;
	host.woken = true;
}

/*
 * The worker is no thread here. Its jobs are done, after a delay, while the loop waits for events.
 */
WRAP(int, worker_start, struct worker *worker)
{
	(void)worker;
	return 0;
}

WRAP(void, worker_wake, struct worker *worker)
{
	(void)worker;
	if (host.job_due_ns == NEVER)
		host.job_due_ns =
			simulated_ns + (network.calm || !one_in(16) ? 0 : roll(LONGEST_JOB_NS));
}

static void run_worker(void)
{
	struct worker *worker = &host.server->registrar.worker;

	if (simulated_ns < host.job_due_ns)
		return;
	host.job_due_ns = NEVER;
	if (worker->step(worker->context))
		worker_wake(worker);
}

/* Nor is a loop's second thread. A commit stays pending for a while, as the loop goes on. */
WRAP(void, standby_post, struct standby *standby)
{
	(void)standby;
	host.commit_due_ns = simulated_ns + (network.calm ? 0 : roll(LONGEST_JOB_NS) >> roll(8));
}

WRAP(bool, pending_expects_reads, const struct loop *loop, uint64_t now_ns)
{
	return one_in(2) || REAL(pending_expects_reads)(loop, now_ns);
}

static void run_standby(void)
{
	struct standby *standby = &host.server->loops[0].pending.standby;

	if (simulated_ns < host.commit_due_ns)
		return;
	host.commit_due_ns = NEVER;
	standby->job(standby->context);
	atomic_store(&standby->job_is_done, true);
}

static size_t list_events(struct epoll_event *events, size_t capacity)
{
	size_t count = 0;
	bool knocks = false;

	for (struct wire *wire = network.wires; wire != NULL && count < capacity;
	     wire = wire->next) {
		const struct link *link = &wire->server.shm.base;

		knocks |= !wire->accepted && !wire->server.closed;
		if (link->epoll_fd >= 0 && end_has_news(&wire->server))
			events[count++].data.ptr = link->cookie;
	}
	if (knocks && count < capacity)
		events[count++].data.ptr = &host.server->endpoints[0].watched;
	if (host.woken && count < capacity)
		events[count++].data.ptr = &host.server->loops[0].watched;
	return count;
}

static bool has_events(void *subject)
{
	struct epoll_event event;

	(void)subject;
	return list_events(&event, 1) > 0;
}

/* The engine recalls leases only when it runs short, which few histories would show. */
static void recall_a_chain(void)
{
	struct store *store = host.server->store;
	struct lease_chain *chain = &store->chains[roll(store->chain_count)];

	lock_acquire(&chain->writer->lock);
	if (chain->owner != NULL)
		chain_recall(chain);
	lease_unlock(chain);
}

/* A server may be held up just after it has closed a client's leases. */
WRAP(void, session_close, struct session *session)
{
	REAL(session_close)(session);
	if (!network.calm && !is_doomed())
		actor_sleep(simulated_ns + roll(NS_PER_MS), NULL, NULL);
}

WRAP(size_t, wait_for_events, int epoll_fd, struct epoll_event *events, size_t capacity,
     uint64_t deadline_ns)
{
	(void)epoll_fd;
	actor_sleep(min_u64(deadline_ns, min_u64(host.job_due_ns, host.commit_due_ns)), has_events,
	            NULL);
	run_worker();
	run_standby();
	if (!network.calm && one_in(host.recall_odds))
		recall_a_chain();

	const size_t count = list_events(events, capacity);

	host.woken &= count == capacity;
	return count;
}

void host_format(bool disk, bool offers_apm)
{
	memset(&host, 0, sizeof(host));
	host.disk = disk;
	host.offers_apm = offers_apm;
	host.recall_odds = 8U << roll(8);
	host.device.random = dice_word();
	host.device.atom_bytes = disk ? SECTOR_BYTES : WORD_BYTES;

	struct layout layout = small_layout(host.device.visible, device_platform(&host.device));

	expect(layout_format(&layout, false) == 0, "the pool cannot be made");
}

/* The clients are honest and never silent for long, so none may be dropped for cause. */
static void read_log(void *context, const char *line)
{
	(void)context;
	expect(is_doomed() || strstr(line, "dropped a client") == NULL ||
	               strstr(line, "greeting") != NULL || strstr(line, "in the middle") != NULL,
	       "the server logged: %s", line);
}

static void serve(struct actor *actor)
{
	static const char *const addresses[] = {SERVER_ADDRESS};
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;

	host.commit_due_ns = NEVER;
	options.pool = "simulated";
	options.listen = addresses;
	options.listen_count = 1;
	options.log = read_log;
	options.wait = RPKV_WAIT_SLEEP;
	options.direct_write_to_pmem = host.offers_apm;
	actor_sleep(simulated_ns + roll(LONGEST_BOOT_NS), NULL, NULL);
	if (actor->doomed)
		return;

	const int status = rpkv_server_open(&options, &host.server);

	if (expect(status == RPKV_OK, "the server does not open: %s", rpkv_errmsg()) &&
	    !actor->doomed)
		rpkv_server_run(host.server);

	rpkv_server *server = host.server;

	host.server = NULL;
	rpkv_server_close(server);
}

void host_boot(void)
{
	actor_start(&host.actor, serve);
}

void host_stop(void)
{
	if (host.server != NULL)
		rpkv_server_stop(host.server);
}

void host_crash(enum crash crash)
{
	device_crash(&host.device, crash, dice_word(), &after_crash);
	for (struct wire *wire = network.wires; wire != NULL; wire = wire->next) {
		wire_cut(wire, crash != CRASH_OF_PROCESS);
		if (!network.calm && one_in(2))
			wire->client.delayed_until_ns = simulated_ns + roll(4 * LONGEST_BOOT_NS);
	}
	if (network.flavour == FLAVOUR_MAPPINGS && host.server != NULL)
		mappings_orphan_table();
	host_stop();
	actor_kill(&host.actor);
	host.device = after_crash;
}

bool host_is_between_leases(void)
{
	const struct store *store = host.server != NULL ? host.server->store : NULL;

	for (uint32_t i = 0; store != NULL && i < store->chain_count; i++) {
		const struct lease_chain *chain = &store->chains[i];
		uint32_t written = 0;

		for (uint32_t lease = 0; lease < chain->offered; lease++)
			written += tail_has_append(store, chain->leases[lease].segment);
		if (written > 1)
			return true;
	}
	return false;
}

void host_audit(void)
{
	const enum crash crash = one_in(2) ? CRASH_KEEPS_NONE : roll(CRASH_KINDS);
	struct sighting seen[KEYS];
	struct store *store = NULL;
	struct buffer out = {0};

	device_crash(&host.device, crash, dice_word(), &after_crash);

	const struct layout layout = layout_on(&after_crash);
	const int status = engine_open(&layout, (struct store_options){0}, &store);

	if (!expect(status == RPKV_OK, "the pool does not open: %s", rpkv_errmsg()))
		return;
	for (uint8_t number = 0; number < KEYS; number++) {
		const struct key key = key_of(&number, sizeof(number), store->seed);
		rpkv_result result = {0};

		buffer_clear(&out);
		result.status =
			read_item(store, &key, &(struct read_terms){.room = SIZE_MAX}, &out);
		if (result.status == RPKV_OK)
			result.status =
				decode_get(buffer_data(&out), (struct destination){0}, &result);
		seen[number] = oracle_identify(number, &result);
	}
	buffer_free(&out);
	engine_close(store);
	oracle_judge_recovery(seen);
}
