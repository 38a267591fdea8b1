#include "kv/base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/fork.h"
#include "kv/base/wait.h"

#define STANDARD_DESCRIPTORS 3
/* The kernel's usual limit. Only the pages of the list that are used cost memory. */
#define MOST_LISTED (1 << 20)

static _Atomic uint64_t listed[MOST_LISTED / 64];
static _Atomic uint32_t listed_words;

static struct {
	struct lock lock;
	uint32_t count;
	bool stands_in[STANDARD_DESCRIPTORS];
} guards;

static void place_stand_ins(void)
{
	struct pollfd standard[STANDARD_DESCRIPTORS] = {{.fd = 0}, {.fd = 1}, {.fd = 2}};

	poll(standard, STANDARD_DESCRIPTORS, 0);
	for (size_t i = 0; i < STANDARD_DESCRIPTORS; i++) {
		if (!(standard[i].revents & POLLNVAL) || guards.stands_in[i])
			continue;

		/* It gets the lowest number that is free. */
		const int fd = open("/", O_PATH | O_CLOEXEC);

		if (fd >= STANDARD_DESCRIPTORS)
			close(fd);
		else if (fd >= 0)
			guards.stands_in[fd] = true;
	}
}

/* The program may expect its next open to get that number. It may also have put a file there. */
static void remove_stand_ins(void)
{
	for (int fd = 0; fd < STANDARD_DESCRIPTORS; fd++) {
		if (guards.stands_in[fd] && fcntl(fd, F_GETFL) == O_PATH)
			close(fd);
		guards.stands_in[fd] = false;
	}
}

static void change_guards(bool adds)
{
	const int saved = errno;

	forks_hold();
	lock_acquire(&guards.lock);
	guards.count = adds ? guards.count + 1 : guards.count - 1;
	if (adds)
		place_stand_ins();
	else if (guards.count == 0)
		remove_stand_ins();
	lock_release(&guards.lock);
	forks_resume();
	errno = saved;
}

void standard_descriptors_guard(void)
{
	change_guards(true);
}

void standard_descriptors_unguard(void)
{
	change_guards(false);
}

void descriptor_list(int fd)
{
	if (fd < 0 || fd >= MOST_LISTED)
		return;

	const uint32_t word = (uint32_t)fd / 64;
	uint32_t words = atomic_load(&listed_words);

	while (words <= word && !atomic_compare_exchange_weak(&listed_words, &words, word + 1))
		;
	atomic_fetch_or(&listed[word], UINT64_C(1) << fd % 64);
}

void descriptor_unlist(int fd)
{
	if (fd >= 0 && fd < MOST_LISTED)
		atomic_fetch_and(&listed[fd / 64], ~(UINT64_C(1) << fd % 64));
}

void descriptor_begin(void)
{
	forks_hold();
	standard_descriptors_guard();
}

int descriptor_end(int fd)
{
	descriptor_list(fd);
	standard_descriptors_unguard();
	forks_resume();
	return fd;
}

void descriptor_close(int fd)
{
	const int saved = errno;

	if (fd < 0)
		return;
	forks_hold();
	descriptor_unlist(fd);
	close(fd);
	forks_resume();
	errno = saved;
}

static void close_in_child(void)
{
	for (uint32_t word = 0; word < listed_words; word++)
		for (uint64_t bits = atomic_exchange(&listed[word], 0); bits != 0; bits &= bits - 1)
			close((int)word * 64 + __builtin_ctzll(bits));
	guards.count = 0;
	remove_stand_ins();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
	pthread_atfork(NULL, NULL, close_in_child);
}
