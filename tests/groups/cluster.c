#include "tests/groups/cluster.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/server.h"
#include "tests/groups/arbiter.h"
#include "tests/sim/device.h"
#include "tests/sim/verdict.h"
#include "tests/support/wrap.h"

#define WALL_START_MS UINT64_C(1800000000000)
#define LARGEST_SKEW_MS 400
#define LARGEST_DRIFT 50 /* in 1/RATE_SCALE, either way */
#define FEWEST_SEGMENTS 12
#define LONGEST_SYNC_NS (2 * NS_PER_MS)

/* One run of a server. */
struct boot {
	struct process process; /* first, so that a process leads to its boot */
	rpkv_server *server;
	LIST_ENTRY(boot) entry;
};

struct machine {
	struct device *device;
	struct boot *boot;         /* or NULL */
	uint64_t boots_at_ns;      /* if there is none */
	uint64_t incarnation;      /* as last seen */
	uint64_t highest_position; /* that it has ever had, in any pool */
	uint64_t skew_ms;
};

const char *const member_names[MEMBER_MACHINES] = {"a", "b", "c"};
const char *const member_addresses[MEMBER_MACHINES] = {"tcp://m:1", "tcp://m:2", "tcp://m:3"};
struct cluster cluster;
struct coverage coverage;
bool is_verbose;
static struct machine machines[MEMBER_MACHINES];
static LIST_HEAD(, boot) boots;

static uint64_t wall_ms(void *context)
{
	(void)context;
	return WALL_START_MS + simulated_ns / NS_PER_MS +
	       machines[current_process()->machine].skew_ms;
}

static uint64_t steady_ms(void *context)
{
	(void)context;
	return simulated_ns / NS_PER_MS;
}

static void pause_at_persist(void *observer)
{
	const struct device *device = observer;

	if (device->atom_bytes == SECTOR_BYTES)
		thread_sleep(simulated_ns + (roll(LONGEST_SYNC_NS) >> roll(6)), NULL, NULL);
	else
		thread_may_yield();
}

/* As an open would find it: the first copy that is whole. */
static struct superblock stored_superblock(const struct device *device)
{
	static const size_t offsets[] = {0, PAGE_BYTES, SMALL_ROOT_BYTES};
	struct superblock super;

	for (size_t i = 0; i < COUNT_OF(offsets); i++) {
		memcpy(&super, device->visible + offsets[i], sizeof(super));
		if (super.checksum == checksum_of(&super, offsetof(struct superblock, checksum)))
			break;
	}
	return super;
}

WRAP(int, pool_open, const char *path, enum pool_access access, uint64_t deadline_ns,
     struct pool *pool)
{
	struct device *device = current_process()->device;

	(void)path, (void)access, (void)deadline_ns;
	device->before_persist = pause_at_persist;
	device->observer = device;
	pool->layout = (struct layout){.base = device->visible,
	                               .super = stored_superblock(device),
	                               .platform = device_platform(device)};
	pool->layout.platform.wall_ms = wall_ms;
	pool->layout.platform.steady_ms = steady_ms;
	pool->layout.platform.begin_growth = NULL;
	pool->medium = (struct medium){
		.kind = device->atom_bytes == SECTOR_BYTES ? RPKV_MEDIUM_FILE : RPKV_MEDIUM_DEVDAX,
		.survives_power_loss = true,
		.fd = -1};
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

static void give_new_pool(struct machine *machine)
{
	machine->device = calloc(1, sizeof(*machine->device));
	if (machine->device == NULL)
		abort();
	machine->device->random = dice_word();
	machine->device->atom_bytes = cluster.has_disks && one_in(2) ? SECTOR_BYTES : WORD_BYTES;
	machine->incarnation = 0;

	struct layout layout =
		small_layout(machine->device->visible, device_platform(machine->device));

	if (cluster.sizes_differ)
		layout.super.segment_count = layout.super.extents[0].segments =
			FEWEST_SEGMENTS + roll(SMALL_SEGMENTS - FEWEST_SEGMENTS + 1);
	expect(layout_format(&layout, false) == 0, "the pool cannot be made");
}

void cluster_reset(void)
{
	cluster = (struct cluster){.is_pair = one_in(3)};
	cluster.failover_ms = 50 + roll(50);
	cluster.sizes_differ = one_in(5);
	cluster.has_disks = one_in(3);
	cluster.min_copies = cluster.sizes_differ || one_in(3) ? 1 : 2;
	LIST_INIT(&boots);
	for (uint32_t i = 0; i < MEMBER_MACHINES; i++) {
		machines[i] = (struct machine){.boots_at_ns = NEVER};
		machines[i].skew_ms = roll(LARGEST_SKEW_MS);
		if (i < cluster_size()) {
			machines[i].boots_at_ns = roll(20 * NS_PER_MS);
			give_new_pool(&machines[i]);
		}
	}
}

const struct member *cluster_member(uint32_t number)
{
	const struct boot *boot = machines[number].boot;

	return boot != NULL && boot->server != NULL ? boot->server->member : NULL;
}

uint64_t cluster_lease_clock_ns(uint32_t number)
{
	return process_lease_clock_ns(&machines[number].boot->process);
}

static bool is_listed(const char *name)
{
	const struct roster roster = simulated_roster();

	for (uint32_t i = 0; i < cluster_size(); i++)
		if (strcmp(name, member_names[i]) == 0 && cluster_member(i) != NULL)
			return roster_listed(&roster, name) ==
			       cluster_member(i)->replicas.incarnation;
	return false;
}

/* Everyone is honest, so the only complaint can be of a pool that is too small to be listed. */
static void read_log(void *context, const char *line)
{
	const struct process *process = context;
	static const char complaint[] = "cannot use member ";

	if (process->doomed)
		return;
	if (is_verbose)
		printf("# %8.3f %s: %s\n", (double)simulated_ns / NS_PER_MS,
		       member_names[process->machine], line);
	coverage.takeovers += strstr(line, "is the primary") != NULL;
	coverage.yields += strstr(line, "more of the log") != NULL;
	coverage.switch_overs += strstr(line, "hands over") != NULL && strchr(line, ',') == NULL;
	coverage.copies += strstr(line, "is copying") != NULL;
	if (strstr(line, complaint) != NULL)
		expect(strstr(line, "no longer kept") != NULL ||
		               (cluster.sizes_differ &&
		                (strstr(line, "room") || strstr(line, "cannot store")) &&
		                !is_listed((char[]){strstr(line, complaint)[strlen(complaint)],
		                                    '\0'})),
		       "a server logged: %s", line);
	expect(strstr(line, "dropped a client") == NULL || strstr(line, "greeting") != NULL ||
	               strstr(line, "in the middle") != NULL,
	       "a server logged: %s", line);
}

static void *serve(void *argument)
{
	struct boot *boot = argument;
	const uint32_t number = boot->process.machine;
	const char *listen = member_addresses[number];
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;
	rpkv_server *server = NULL;

	options.pool = "/simulated";
	options.listen = &listen;
	options.listen_count = 1;
	options.log = read_log;
	options.log_context = boot;
	options.wait = RPKV_WAIT_SLEEP;
	options.threads = one_in(4) ? 2 : 1;
	options.group = "simulated";
	options.member = member_names[number];
	options.arbiter = simulated_arbiter;
	options.bootstrap = number == 0;
	options.min_copies = cluster.min_copies;
	/* Members need not agree on it, nor need one with itself after a restart. */
	options.failover_after_ms = cluster.failover_ms << (one_in(6) ? 1 + roll(2) : 0);

	int status = rpkv_server_open(&options, &server);

	if (status == RPKV_OK && !boot->process.doomed) {
		boot->server = server;
		status = rpkv_server_run(server);
	}
	expect(status == RPKV_OK || status == RPKV_IO || boot->process.doomed ||
	               (status == RPKV_INVALID && cluster.sizes_differ),
	       "a server failed: %s", rpkv_errmsg());
	boot->server = NULL;
	rpkv_server_close(server);
	return NULL;
}

static void start(uint32_t number)
{
	struct boot *boot = calloc(1, sizeof(*boot));

	if (boot == NULL)
		abort();
	boot->process.machine = number;
	boot->process.rate = RATE_SCALE - LARGEST_DRIFT + roll(3) * LARGEST_DRIFT;
	boot->process.device = machines[number].device;
	machines[number].boot = boot;
	LIST_INSERT_HEAD(&boots, boot, entry);
	thread_spawn(&boot->process, serve, boot);
}

static void note_positions(void)
{
	for (struct machine *machine = machines; machine < machines + cluster_size(); machine++) {
		const rpkv_server *server = machine->boot != NULL ? machine->boot->server : NULL;

		if (server != NULL && server->store != NULL &&
		    server->store_lock.state == LOCK_FREE)
			machine->highest_position =
				max_u64(machine->highest_position, server->store->history.position);
	}
}

uint32_t cluster_count_copies(uint64_t version)
{
	uint32_t copies = 0;

	note_positions();
	for (uint32_t i = 0; i < cluster_size(); i++)
		copies += machines[i].highest_position >= version;
	return copies;
}

void cluster_step(uint64_t *due_ns)
{
	note_positions();
	for (struct boot *boot = LIST_FIRST(&boots), *next; boot != NULL; boot = next) {
		struct machine *machine = &machines[boot->process.machine];

		next = LIST_NEXT(boot, entry);
		if (boot->process.threads > 0)
			continue;
		if (boot->process.doomed) {
			free(boot->process.device);
		} else {
			machine->boot = NULL;
			machine->boots_at_ns = simulated_ns + 50 * NS_PER_MS;
		}
		LIST_REMOVE(boot, entry);
		free(boot);
	}
	for (uint32_t i = 0; i < cluster_size(); i++) {
		if (machines[i].boot == NULL && machines[i].boots_at_ns <= simulated_ns)
			start(i);
		else if (machines[i].boot == NULL)
			*due_ns = min_u64(*due_ns, machines[i].boots_at_ns);
	}
}

static uint64_t incarnation_of(struct machine *machine)
{
	if (machine->boot != NULL && machine->boot->server != NULL) {
		const struct member *member = machine->boot->server->member;

		machine->incarnation = member->wants_emptying ? 0 : member->replicas.incarnation;
	}
	return machine->incarnation;
}

void cluster_crash(uint32_t number, uint64_t down_ns)
{
	struct machine *machine = &machines[number];
	struct boot *boot = machine->boot;
	const enum crash crash = one_in(2) ? CRASH_OF_PROCESS : roll(CRASH_KINDS);

	if (boot == NULL)
		return;
	if (is_verbose)
		printf("# %8.3f %s crashes\n", (double)simulated_ns / NS_PER_MS,
		       member_names[number]);
	coverage.crashes++;
	/* It may have committed and answered in its very last step. */
	note_positions();
	incarnation_of(machine);
	machine->device = calloc(1, sizeof(*machine->device));
	if (machine->device == NULL)
		abort();
	device_crash(boot->process.device, crash, dice_word(), machine->device);
	machine->boot = NULL;
	machine->boots_at_ns = down_ns == NEVER ? NEVER : simulated_ns + down_ns;
	if (one_in(4))
		machine->skew_ms = roll(LARGEST_SKEW_MS);
	boot->process.doomed = true;
	boot->process.paused_until_ns = 0;
	/* A machine that loses its power says no goodbye. */
	network_drop_process(&boot->process,
	                     crash == CRASH_OF_PROCESS || down_ns == NEVER ? 0 : down_ns);
	if (boot->server != NULL)
		rpkv_server_stop(boot->server);
}

void cluster_lose_pool(uint32_t number, uint64_t down_ns)
{
	bool has_survivor = false;

	for (uint32_t i = 0; i < cluster_size(); i++)
		has_survivor |=
			i != number && stays_listed(member_names[i], incarnation_of(&machines[i]));
	if (!has_survivor)
		return;
	cluster_crash(number, down_ns);
	if (is_verbose)
		printf("# %8.3f %s loses its pool\n", (double)simulated_ns / NS_PER_MS,
		       member_names[number]);
	coverage.lost_pools++;
	free(machines[number].device);
	give_new_pool(&machines[number]);
}

void cluster_pause(uint32_t number, uint64_t duration_ns)
{
	struct process *process = &machines[number].boot->process;

	if (machines[number].boot == NULL || process->paused_until_ns > simulated_ns)
		return;
	process->paused_until_ns = simulated_ns + duration_ns;
	if (one_in(2))
		process->suspended_ns += duration_ns;
}

void cluster_mend(void)
{
	cluster.is_calm = true;
	for (uint32_t i = 0; i < cluster_size(); i++)
		machines[i].boots_at_ns = 0;
}

bool cluster_shut_down(void)
{
	for (uint32_t i = 0; i < cluster_size(); i++) {
		cluster_crash(i, NEVER);
		machines[i].boots_at_ns = NEVER;
		free(machines[i].device);
		machines[i].device = NULL;
	}
	return LIST_EMPTY(&boots);
}
