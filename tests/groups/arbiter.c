#include "tests/groups/arbiter.h"

#include <stdio.h>

#include "tests/groups/network.h"
#include "tests/sim/verdict.h"

#define TIMEOUT_NS (40 * NS_PER_MS)
#define LONGEST_FLIGHT_NS (2 * NS_PER_MS)
#define LONGEST_LATENESS_NS (400 * NS_PER_MS)
#define REMEMBERED_VALUES 4
#define MOST_SWAPS 64

struct swap {
	rpkv_group_value wanted;
	uint64_t lands_at_ns; /* NEVER while its caller waits; 0: the place is free */
};

static struct {
	rpkv_group_value values[REMEMBERED_VALUES]; /* the newest first */
	struct swap swaps[MOST_SWAPS];
	size_t swap_places;
	uint64_t fault_odds;
} arbiter;

void simulated_arbiter_reset(void)
{
	memset(&arbiter, 0, sizeof(arbiter));
	arbiter.fault_odds = 3U << roll(5);
}

void simulated_arbiter_mend(void)
{
	arbiter.fault_odds = 0;
}

static bool has_fault(void)
{
	return arbiter.fault_odds != 0 && one_in(arbiter.fault_odds);
}

static struct roster roster_of(const rpkv_group_value *value)
{
	struct roster roster;

	expect(roster_decode(value, &roster) == RPKV_OK, "a member wrote a malformed roster");
	return roster;
}

struct roster simulated_roster(void)
{
	return roster_of(arbiter.values);
}

static bool land(struct swap *swap)
{
	const uint64_t revision = arbiter.values[0].revision;

	swap->lands_at_ns = 0;
	if (swap->wanted.revision != revision)
		return false;
	memmove(arbiter.values + 1, arbiter.values,
	        sizeof(arbiter.values) - sizeof(*arbiter.values));
	arbiter.values[0] = swap->wanted;
	arbiter.values[0].revision = revision + 1 + roll(3);
	return true;
}

void simulated_arbiter_step(uint64_t *due_ns)
{
	for (struct swap *swap = arbiter.swaps; swap < arbiter.swaps + arbiter.swap_places;
	     swap++) {
		if (swap->lands_at_ns != 0 && swap->lands_at_ns <= simulated_ns)
			land(swap);
		if (swap->lands_at_ns != 0)
			*due_ns = min_u64(*due_ns, swap->lands_at_ns);
	}
}

static struct swap *send_swap(const rpkv_group_value *wanted)
{
	for (size_t i = 0; i < MOST_SWAPS; i++) {
		if (arbiter.swaps[i].lands_at_ns == 0) {
			arbiter.swaps[i] = (struct swap){*wanted, NEVER};
			arbiter.swap_places = max_u64(arbiter.swap_places, i + 1);
			return &arbiter.swaps[i];
		}
	}
	return NULL;
}

static int time_out(rpkv_group_value *current)
{
	thread_sleep(simulated_ns + roll(TIMEOUT_NS), NULL, NULL);
	snprintf(current->text, sizeof(current->text), "the arbiter does not answer");
	return RPKV_IO;
}

int simulated_arbiter(void *context, const rpkv_group_value *wanted, rpkv_group_value *current)
{
	const struct process *process = current_process();
	struct swap *swap = NULL;
	int status = RPKV_OK;

	(void)context;
	if (process->doomed || is_cut(process->machine, ARBITER_MACHINE) ||
	    (wanted != NULL && (swap = send_swap(wanted)) == NULL))
		return time_out(current);
	if (swap != NULL && has_fault()) {
		swap->lands_at_ns = simulated_ns + 1 + roll(LONGEST_LATENESS_NS >> roll(4));
		return time_out(current);
	}
	thread_sleep(simulated_ns + roll(LONGEST_FLIGHT_NS), NULL, NULL);
	if (swap != NULL && !land(swap))
		status = RPKV_CONFLICT;
	*current = arbiter.values[swap == NULL && has_fault() ? roll(REMEMBERED_VALUES) : 0];
	if (is_cut(ARBITER_MACHINE, process->machine) || has_fault())
		return time_out(current);
	thread_sleep(simulated_ns + roll(has_fault() ? LONGEST_LATENESS_NS : LONGEST_FLIGHT_NS),
	             NULL, NULL);
	return status;
}

bool stays_listed(const char *name, uint64_t incarnation)
{
	struct roster roster = simulated_roster();
	bool stays = incarnation != 0 && roster_listed(&roster, name) == incarnation;

	for (size_t i = 0; i < arbiter.swap_places && stays; i++) {
		if (arbiter.swaps[i].lands_at_ns != 0 &&
		    arbiter.swaps[i].wanted.revision == arbiter.values[0].revision) {
			roster = roster_of(&arbiter.swaps[i].wanted);
			stays = roster_listed(&roster, name) == incarnation;
		}
	}
	return stays;
}
