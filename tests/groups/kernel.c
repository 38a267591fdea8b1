#include "tests/groups/kernel.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <ucontext.h>

#include "kv/base/bytes.h"
#include "kv/base/descriptor.h"
#include "kv/base/parallel.h"
#include "kv/base/wait.h"
#include "kv/base/worker.h"
#include "tests/support/seeded.h"
#include "tests/support/wrap.h"

#define STACK_BYTES (256 * KIB)
#define MOST_THREADS 96
#define FIRST_FD 1000
#define MOST_FDS 1024
#define MOST_WATCHED 256
#define CLOCK_START_NS (100 * NS_PER_S)
#define STARVING_ODDS 400
#define LONGEST_STARVING_NS (30 * NS_PER_MS)

struct thread {
	ucontext_t context;
	void *stack;
	struct process *process; /* NULL: the place is free */
	void *(*run)(void *argument);
	void *argument;
	uint64_t id;
	uint64_t wake_ns;
	uint64_t starved_until_ns; /* while the others of its process run on */
	bool (*is_over)(const void *subject);
	const void *subject;
};

struct watched {
	int fd;
	struct epoll_event event;
};

struct file {
	short (*readiness)(const void *subject); /* NULL: the place is free */
	const void *subject;
	uint64_t count; /* an eventfd's, or of `watched` */
	struct watched *watched;
};

uint64_t simulated_ns;
static uint64_t dice;
static uint64_t thread_ids;
static ucontext_t scheduler;
static struct thread threads[MOST_THREADS];
static size_t thread_places;
static struct thread *running;
static bool is_fair;
static struct file files[MOST_FDS];

void kernel_mend(void)
{
	is_fair = true;
}

void kernel_reset(uint64_t seed)
{
	is_fair = false;
	dice = seed;
	dice = seeded_next(&dice);
	simulated_ns = 0;
	thread_places = 0;
	for (size_t i = 0; i < MOST_THREADS; i++)
		threads[i].process = NULL;
	memset(files, 0, sizeof(files));
}

uint64_t dice_word(void)
{
	return seeded_next(&dice);
}

struct process *current_process(void)
{
	return running != NULL ? running->process : NULL;
}

static void live(void)
{
	running->run(running->argument);
	running->process->threads--;
	running->process = NULL;
}

static struct thread *find_free_place(void)
{
	struct thread *thread = threads;

	while (thread->process != NULL)
		if (++thread == threads + MOST_THREADS)
			abort();
	thread_places = max_u64(thread_places, (size_t)(thread - threads) + 1);
	return thread;
}

void thread_spawn(struct process *process, void *(*run)(void *argument), void *argument)
{
	struct thread *volatile thread = find_free_place();

	*thread = (struct thread){.stack = thread->stack != NULL ? thread->stack
	                                                         : malloc(STACK_BYTES),
	                          .process = process,
	                          .run = run,
	                          .argument = argument,
	                          .id = ++thread_ids};
	if (thread->stack == NULL || getcontext(&thread->context) != 0)
		abort();
	thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES};
	thread->context.uc_link = &scheduler;
	makecontext(&thread->context, live, 0);
	process->threads++;
}

bool kernel_step(uint64_t *due_ns)
{
	const size_t first = thread_places == 0 ? 0 : roll(thread_places);

	for (size_t i = 0; i < thread_places; i++) {
		struct thread *thread = &threads[(first + i) % thread_places];

		if (thread->process == NULL)
			continue;

		const uint64_t held_until_ns =
			max_u64(thread->process->paused_until_ns, thread->starved_until_ns);

		if (held_until_ns > simulated_ns) {
			*due_ns = min_u64(*due_ns, held_until_ns);
		} else if (thread->wake_ns <= simulated_ns ||
		           (thread->is_over != NULL && thread->is_over(thread->subject))) {
			running = thread;
			swapcontext(&scheduler, &thread->context);
			running = NULL;
			if (one_in(STARVING_ODDS) && !is_fair)
				thread->starved_until_ns = simulated_ns + roll(LONGEST_STARVING_NS);
			return true;
		} else {
			*due_ns = min_u64(*due_ns, thread->wake_ns);
		}
	}
	return false;
}

void thread_sleep(uint64_t until_ns, bool (*is_over)(const void *subject), const void *subject)
{
	running->wake_ns = until_ns;
	running->is_over = is_over;
	running->subject = subject;
	swapcontext(&running->context, &scheduler);
}

void thread_may_yield(void)
{
	if (running != NULL && one_in(8))
		thread_sleep(0, NULL, NULL);
}

uint64_t process_lease_clock_ns(const struct process *process)
{
	return CLOCK_START_NS + simulated_ns * process->rate / RATE_SCALE;
}

WRAP(uint64_t, clock_lease_ns, void)
{
	const uint64_t now_ns = process_lease_clock_ns(running->process);

	/* A thread may be held up between reading the time and acting on it. */
	thread_may_yield();
	return now_ns;
}

WRAP(uint64_t, clock_now_ns, void)
{
	return process_lease_clock_ns(running->process) -
	       running->process->suspended_ns * running->process->rate / RATE_SCALE;
}

static uint64_t simulated_deadline(uint64_t deadline_ns)
{
	const uint64_t now_ns = wrap_clock_now_ns();

	if (deadline_ns == NEVER || deadline_ns <= now_ns)
		return deadline_ns == NEVER ? NEVER : 0;
	return simulated_ns + (deadline_ns - now_ns) * RATE_SCALE / running->process->rate + 2;
}

WRAP(void, wait_until, uint64_t deadline_ns)
{
	thread_sleep(simulated_deadline(deadline_ns), NULL, NULL);
}

WRAP(void, random_fill, void *target, size_t length)
{
	seeded_fill(target, length, dice_word());
}

WRAP(uint32_t, parallel_cores, void)
{
	return 1;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*run)(void *argument), void *argument)
{
	(void)attributes;
	thread_spawn(running->process, run, argument);
	*thread = thread_ids;
	return 0;
}

static bool has_ended(const void *id)
{
	for (size_t i = 0; i < thread_places; i++)
		if (threads[i].process != NULL && threads[i].id == *(const pthread_t *)id)
			return false;
	return true;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
	(void)result;
	thread_sleep(NEVER, has_ended, &thread);
	return 0;
}

static bool is_posted(const void *semaphore)
{
	int value = 0;

	sem_getvalue(*(sem_t *const *)semaphore, &value);
	return value > 0;
}

WRAP(int, sem_wait, sem_t *semaphore)
{
	while (sem_trywait(semaphore) != 0)
		thread_sleep(NEVER, is_posted, &semaphore);
	return 0;
}

static bool is_free(const void *lock)
{
	return ((const struct lock *)lock)->state == LOCK_FREE;
}

WRAP(void, lock_acquire_contended, struct lock *lock)
{
	while (!lock_try(lock))
		thread_sleep(NEVER, is_free, lock);
}

int descriptor_make(short (*readiness)(const void *subject), const void *subject)
{
	int index = 0;

	while (files[index].readiness != NULL)
		if (++index == MOST_FDS)
			abort();
	files[index] = (struct file){.readiness = readiness,
	                             .subject = subject != NULL ? subject : &files[index]};
	return FIRST_FD + index;
}

static struct file *file_of(int fd)
{
	return &files[fd - FIRST_FD];
}

static short events_of(int fd, uint32_t wanted)
{
	if (fd < 0)
		return 0;

	const struct file *file = file_of(fd);

	return (short)(file->readiness != NULL && wanted != 0
	                       ? file->readiness(file->subject) & (short)wanted
	                       : 0);
}

WRAP(void, descriptor_begin, void)
{
}

WRAP(int, descriptor_end, int fd)
{
	return fd;
}

WRAP(void, standard_descriptors_guard, void)
{
}

WRAP(void, standard_descriptors_unguard, void)
{
}

WRAP(void, descriptor_close, int fd)
{
	if (fd < FIRST_FD)
		return;
	free(file_of(fd)->watched);
	*file_of(fd) = (struct file){0};
}

static short counter_readiness(const void *file)
{
	return ((const struct file *)file)->count > 0 ? POLLIN : 0;
}

WRAP(int, eventfd, unsigned count, int flags)
{
	(void)count, (void)flags;
	return descriptor_make(counter_readiness, NULL);
}

WRAP(int, eventfd_write, int fd, eventfd_t value)
{
	file_of(fd)->count += value;
	return 0;
}

WRAP(int, eventfd_read, int fd, eventfd_t *value)
{
	*value = file_of(fd)->count;
	file_of(fd)->count = 0;
	return *value > 0 ? 0 : -1;
}

static short set_readiness(const void *subject)
{
	const struct file *set = subject;

	for (size_t i = 0; i < set->count; i++)
		if (events_of(set->watched[i].fd, set->watched[i].event.events) != 0)
			return POLLIN;
	return 0;
}

WRAP(int, epoll_create1, int flags)
{
	const int fd = descriptor_make(set_readiness, NULL);

	(void)flags;
	file_of(fd)->watched = malloc(MOST_WATCHED * sizeof(struct watched));
	return fd;
}

WRAP(int, epoll_ctl, int epoll_fd, int operation, int fd, struct epoll_event *event)
{
	struct file *set = file_of(epoll_fd);
	size_t index = 0;

	while (index < set->count && set->watched[index].fd != fd)
		index++;
	if ((index == set->count) != (operation == EPOLL_CTL_ADD) || index == MOST_WATCHED)
		abort();
	set->count += operation == EPOLL_CTL_ADD;
	set->watched[index] = operation == EPOLL_CTL_DEL ? set->watched[--set->count]
	                                                 : (struct watched){fd, *event};
	return 0;
}

static bool set_is_ready(const void *set)
{
	return set_readiness(set) != 0;
}

WRAP(size_t, wait_for_events, int epoll_fd, struct epoll_event *events, size_t capacity,
     uint64_t deadline_ns)
{
	struct file *set = file_of(epoll_fd);
	size_t count = 0;

	if (deadline_ns != 0 || one_in(4))
		thread_sleep(simulated_deadline(deadline_ns), set_is_ready, set);
	for (size_t i = 0; i < set->count && count < capacity; i++) {
		struct epoll_event *event = &set->watched[i].event;

		if (events_of(set->watched[i].fd, event->events) == 0)
			continue;
		events[count++] = *event;
		if (event->events & EPOLLONESHOT)
			event->events = 0;
	}
	return count;
}

struct polled {
	struct pollfd *descriptors;
	size_t count;
};

static bool any_is_ready(const void *subject)
{
	const struct polled *polled = subject;
	bool any = false;

	for (struct pollfd *at = polled->descriptors; at < polled->descriptors + polled->count;
	     at++)
		any |= (at->revents = events_of(at->fd, (uint32_t)at->events)) != 0;
	return any;
}

WRAP(bool, wait_for_descriptors, struct pollfd *descriptors, size_t count, uint64_t deadline_ns)
{
	const struct polled polled = {descriptors, count};

	thread_sleep(simulated_deadline(deadline_ns), any_is_ready, &polled);
	return any_is_ready(&polled);
}
