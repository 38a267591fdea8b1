#include "kv/pool/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <libpmemobj.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/base/wait.h"
#include "kv/pool/objects_format.h"

/* What libpmemobj takes while it opens a pool, with a margin. */
#define OBJECTS_DESCRIPTORS 4
#define OBJECTS_HEAP_BYTES (16 * MIB)
#define OBJECTS_GIB_ALIGNED_FROM (2 * GIB)

#define OWN_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static struct lock list_lock; /* taken only while forks are held */
static LIST_HEAD(, mapping) mappings;

/* Returns 0 or an errno value. */
static int try_descriptors(void)
{
	int fds[OBJECTS_DESCRIPTORS];
	size_t count = 0;

	while (count < OBJECTS_DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;

	const int error = count < OBJECTS_DESCRIPTORS ? errno : 0;

	while (count > 0)
		close(fds[--count]);
	return error;
}

static int try_memory(uint64_t pool_bytes)
{
	const uint64_t bytes = OBJECTS_HEAP_BYTES + pool_bytes +
	                       (pool_bytes >= OBJECTS_GIB_ALIGNED_FROM ? GIB : 2 * MIB);
	void *room = mmap(NULL, bytes, PROT_NONE, OWN_MEMORY, -1, 0);

	if (room == MAP_FAILED)
		return errno;

	const int error =
		mprotect(room, OBJECTS_HEAP_BYTES, PROT_READ | PROT_WRITE) == 0 ? 0 : errno;

	munmap(room, bytes);
	return error;
}

int mapping_prepare_for_objects(uint64_t bytes, const char *path)
{
	/* libpmemobj refuses a pool that it believes this process has open. */
	mappings_close_inherited();

	const int error = try_descriptors();

	errno = error != 0 ? error : try_memory(bytes);
	return errno == 0 ? RPKV_OK : fail_errno("cannot open %s", path);
}

static void unmap(void *base, uint64_t bytes, bool is_objects)
{
	if (is_objects)
		pmemobj_close(base);
	else
		munmap(base, bytes);
}

int mapping_adopt(void *base, uint64_t bytes, bool is_objects, struct mapping **mapping)
{
	struct mapping *made = calloc(1, sizeof(*made));

	if (made == NULL) {
		unmap(base, bytes, is_objects);
		return fail_memory();
	}
	made->base = base;
	made->bytes = made->file_bytes = bytes;
	made->generation = fork_generation;
	made->is_objects = is_objects;
	if (is_objects)
		memcpy(made->runtime_page, made->base + OBJECTS_RUNTIME_OFFSET,
		       sizeof(made->runtime_page));
	lock_acquire(&list_lock);
	LIST_INSERT_HEAD(&mappings, made, link);
	lock_release(&list_lock);
	*mapping = made;
	return RPKV_OK;
}

static bool cover(struct mapping *mapping, uint64_t offset, uint64_t end, int access)
{
	return mmap(mapping->base + offset, end - offset, access, OWN_MEMORY | MAP_FIXED, -1, 0) !=
	       MAP_FAILED;
}

static void restore_runtime_page(struct mapping *mapping)
{
	if (mapping->is_objects && cover(mapping, 0, OBJECTS_LANES_OFFSET, PROT_READ | PROT_WRITE))
		memcpy(mapping->base + OBJECTS_RUNTIME_OFFSET, mapping->runtime_page,
		       sizeof(mapping->runtime_page));
}

void mapping_cut_off(struct mapping *mapping, uint64_t offset)
{
	offset = offset < OBJECTS_LANES_OFFSET ? 0 : align_up(offset, SUPPORTED_PAGE_BYTES);
	if (offset >= mapping->file_bytes ||
	    !cover(mapping, offset, mapping->file_bytes, PROT_READ | PROT_WRITE))
		return;
	mapping->file_bytes = offset;
	if (offset == 0)
		restore_runtime_page(mapping);
}

static void close_locked(struct mapping *mapping)
{
	LIST_REMOVE(mapping, link);
	unmap(mapping->base, mapping->bytes, mapping->is_objects);
	free(mapping);
}

void mapping_close(struct mapping *mapping)
{
	if (mapping == NULL)
		return;
	forks_hold();
	lock_acquire(&list_lock);
	close_locked(mapping);
	lock_release(&list_lock);
	forks_resume();
}

void mappings_close_inherited(void)
{
	forks_hold();
	lock_acquire(&list_lock);
	for (struct mapping *next = LIST_FIRST(&mappings); next != NULL;) {
		struct mapping *mapping = next;

		next = LIST_NEXT(mapping, link);
		if (is_inherited(mapping->generation) && mapping->file_bytes == 0)
			close_locked(mapping);
	}
	lock_release(&list_lock);
	forks_resume();
}

/* Closing is left for later, because a child that only calls exec should not pay for it. */
static void let_go_in_child(void)
{
	for (struct mapping *mapping = LIST_FIRST(&mappings); mapping != NULL;
	     mapping = LIST_NEXT(mapping, link)) {
		if (!cover(mapping, 0, mapping->bytes, PROT_NONE))
			continue;
		mapping->file_bytes = 0;
		restore_runtime_page(mapping);
	}
}

__attribute__((constructor)) static void watch_for_forks(void)
{
	pthread_atfork(NULL, NULL, let_go_in_child);
}
