#include "tests/stack/schedule.h"

#include "tests/sim/verdict.h"
#include "tests/stack/host.h"
#include "tests/stack/mappings.h"
#include "tests/stack/user.h"

#define STORMY_STEPS 20000
#define MOST_CALM_STEPS 200000
#define LONGEST_STEP_NS (6 * NS_PER_US)
#define AUDIT_ODDS 400

/* Of all that are due, each has the same chance. */
struct choice {
	struct actor *actor;
	struct end *end;
	uint32_t candidates;
	uint64_t soonest_ns;
};

static void consider(struct choice *choice, uint64_t due_ns, struct actor *actor, struct end *end)
{
	choice->soonest_ns = min_u64(choice->soonest_ns, due_ns);
	if (due_ns <= simulated_ns && one_in(++choice->candidates)) {
		choice->actor = actor;
		choice->end = end;
	}
}

static void step(void)
{
	struct choice choice = {.soonest_ns = NEVER};

	network_sweep();
	if (!host.actor.alive)
		host_boot();
	consider(&choice, actor_due_ns(&host.actor), &host.actor, NULL);
	for (size_t i = 0; i < (size_t)USERS; i++)
		consider(&choice, actor_due_ns(user_actor(i)), user_actor(i), NULL);
	for (struct wire *wire = network.wires; wire != NULL; wire = wire->next) {
		consider(&choice, end_due_ns(&wire->client), NULL, &wire->client);
		consider(&choice, end_due_ns(&wire->server), NULL, &wire->server);
	}
	if (choice.actor != NULL)
		actor_resume(choice.actor);
	else if (choice.end != NULL)
		end_deliver(choice.end);
	else if (expect(choice.soonest_ns != NEVER, "everyone sleeps for ever"))
		simulated_ns = choice.soonest_ns;
	simulated_ns += roll(LONGEST_STEP_NS);
}

/* From well below the clients' timeouts to above them. */
static uint64_t some_time_ns(void)
{
	return roll(100 * NS_PER_US << roll(10));
}

static void replace_user(size_t number)
{
	actor_kill(user_actor(number));
	user_start(number);
}

static void crash_host(void)
{
	const enum crash crash = one_in(2) ? CRASH_OF_PROCESS : roll(CRASH_KINDS);

	coverage.crashes++;
	/* Clients that share its memory share its power. */
	if (network.flavour == FLAVOUR_MAPPINGS && crash != CRASH_OF_PROCESS)
		for (size_t i = 0; i < (size_t)USERS; i++)
			replace_user(i);
	host_crash(crash);
}

static void disturb_wire(void)
{
	struct wire *chosen = NULL;
	uint32_t count = 0;

	for (struct wire *wire = network.wires; wire != NULL; wire = wire->next)
		if (!wire->cut && one_in(++count))
			chosen = wire;
	if (chosen == NULL)
		return;
	if (one_in(2))
		wire_cut(chosen, one_in(3));
	if (one_in(2))
		chosen->server.delayed_until_ns = simulated_ns + some_time_ns();
	else if (!chosen->cut || one_in(2))
		chosen->client.delayed_until_ns = simulated_ns + some_time_ns();
}

/* Each kind has its own odds in each history, so that some histories are mostly of one kind. */
struct odds {
	uint64_t wire;
	uint64_t stall;
	uint64_t kill;
	uint64_t crash;
	uint64_t stop;
};

static void disturb(const struct odds *odds)
{
	const bool between_leases = host_is_between_leases();
	const uint64_t haste = host.persisting || between_leases ? 4 : 1;

	if (one_in(odds->wire))
		disturb_wire();
	if (one_in(odds->stall))
		actor_stall(one_in(4) ? &host.actor : user_actor(roll((size_t)USERS)),
		            some_time_ns());
	if (one_in(odds->kill))
		replace_user(roll((size_t)USERS));
	if (one_in(odds->crash / haste)) {
		coverage.crashes_between_leases += between_leases;
		crash_host();
	}
	if (one_in(odds->stop))
		host_stop();
	if (one_in(1000))
		device_evict(&host.device);
	if (one_in(AUDIT_ODDS / haste)) {
		coverage.audits++;
		host_audit();
	}
}

static void run_storm(void)
{
	struct odds odds;

	odds.wire = 150U << roll(5);
	odds.stall = 300U << roll(5);
	odds.kill = 2000U << roll(4);
	odds.crash = 1500U << roll(6);
	odds.stop = 1500U << roll(8);
	for (size_t i = 0; i < (size_t)USERS; i++)
		user_start(i);
	for (int i = 0; i < STORMY_STEPS && !verdict_failed(); i++) {
		step();
		disturb(&odds);
	}
	for (size_t i = 0; i < (size_t)USERS; i++)
		actor_kill(user_actor(i));
}

/* Whatever the storm left behind, the store must serve again. */
static void run_calm(void)
{
	int steps = 0;

	network.calm = true;
	/* A greeting that is still on its way could take a name from the handles to come. */
	for (struct wire *wire = network.wires; wire != NULL; wire = wire->next)
		wire->server.delayed_until_ns = 0;
	for (const uint64_t until_ns = simulated_ns + 200 * NS_PER_MS;
	     simulated_ns < until_ns && !verdict_failed();) {
		if (actor_due_ns(&host.actor) > until_ns && host.actor.alive && !network_is_busy())
			break;
		step();
	}
	for (size_t i = 0; i < NAMES; i++) {
		user_start(i);
		while (user_actor(i)->alive && !verdict_failed() &&
		       expect(steps++ < MOST_CALM_STEPS, "the store never comes to rest"))
			step();
		actor_kill(user_actor(i));
	}
}

bool schedule_run(uint64_t seed)
{
	verdict_clear();
	dice_seed(seed);
	simulated_ns = NS_PER_S;
	network = (struct network){.flavour = seed % FLAVOURS};
	oracle_reset();
	users_reset();

	const bool disk = one_in(network.flavour == FLAVOUR_MESSAGES ? 2 : 10);

	host_format(disk, !one_in(8));
	run_storm();
	run_calm();
	host_audit();
	oracle_judge_absences();
	host_crash(CRASH_KEEPS_NONE);
	network_sweep();
	mappings_free();
	return !verdict_failed();
}
