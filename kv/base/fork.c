#include "kv/base/fork.h"

#include <pthread.h>
#include <sys/mman.h>

#include "kv/base/race.h"

uint32_t fork_generation;

/* glibc lets a reader in while a writer waits, which is what allows nesting. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void close_gate(void)
{
	pthread_rwlock_wrlock(&gate);
}

static void begin_child(void)
{
	/* This thread has another id now, so it could not unlock the gate. */
	race_note_unlocked(&gate);
	pthread_rwlock_init(&gate, NULL);
	fork_generation++;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
	pthread_atfork(close_gate, forks_resume, begin_child);
}

void forks_hold(void)
{
	pthread_rwlock_rdlock(&gate);
}

void forks_resume(void)
{
	pthread_rwlock_unlock(&gate);
}

void *map_unforked(size_t length, int access, int flags, int fd)
{
	forks_hold();

	void *mapping = mmap(NULL, length, access, flags, fd, 0);

	if (mapping != MAP_FAILED)
		madvise(mapping, length, MADV_DONTFORK);
	forks_resume();
	return mapping;
}
