#include "tests/stack/actor.h"

#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/wait.h"
#include "tests/support/seeded.h"
#include "tests/support/wrap.h"

#define STACK_BYTES (256 * KIB)

struct actor *running;
uint64_t simulated_ns;
static uint64_t dice;
static ucontext_t scheduler;

void dice_seed(uint64_t seed)
{
	dice = seed;
	dice = seeded_next(&dice);
}

uint64_t dice_word(void)
{
	return seeded_next(&dice);
}

static void live(void)
{
	running->run(running);
	running->alive = false;
}

void actor_start(struct actor *actor, void (*run)(struct actor *actor))
{
	*actor = (struct actor){.stack = malloc(STACK_BYTES), .run = run, .alive = true};
	if (actor->stack == NULL || getcontext(&actor->context) != 0)
		abort();
	actor->context.uc_stack = (stack_t){.ss_sp = actor->stack, .ss_size = STACK_BYTES};
	actor->context.uc_link = &scheduler;
	makecontext(&actor->context, live, 0);
}

uint64_t actor_due_ns(const struct actor *actor)
{
	if (!actor->alive)
		return NEVER;
	if (actor->has_news != NULL && actor->has_news(actor->subject))
		return actor->stalled_until_ns;
	return max_u64(actor->wake_ns, actor->stalled_until_ns);
}

void actor_resume(struct actor *actor)
{
	actor->has_news = NULL;
	running = actor;
	swapcontext(&scheduler, &actor->context);
	running = NULL;
	if (!actor->alive)
		free(actor->stack);
}

void actor_stall(struct actor *actor, uint64_t duration_ns)
{
	actor->stalled_until_ns = simulated_ns + duration_ns;
	actor->stalled_ns += duration_ns;
}

void actor_kill(struct actor *actor)
{
	actor->doomed = true;
	if (actor->alive)
		actor_resume(actor);
}

void actor_sleep(uint64_t wake_ns, bool (*has_news)(void *subject), void *subject)
{
	if (running->doomed) {
		running->doomed_sleep_ns += NS_PER_S;
		return;
	}
	running->wake_ns = wake_ns;
	running->has_news = has_news;
	running->subject = subject;
	swapcontext(&running->context, &scheduler);
}

void actor_may_yield(void)
{
	if (running != NULL && !running->doomed && one_in(3))
		actor_sleep(0, NULL, NULL);
}

WRAP(uint64_t, clock_now_ns, void)
{
	return simulated_ns + (running != NULL ? running->doomed_sleep_ns : 0);
}

WRAP(void, random_fill, void *target, size_t length)
{
	seeded_fill(target, length, dice_word());
}

WRAP(void, wait_until, uint64_t deadline_ns)
{
	actor_sleep(deadline_ns, NULL, NULL);
}
