/*
 * One-sided access through shared mappings. A mapping cannot be revoked, and outlives the server.
 * So a client locks a range before it writes there, which every engine respects, and it reads the
 * range's guard after taking the lock and after each flush.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/base/flush.h"
#include "kv/base/fork.h"
#include "transport/shm/link.h"

#define STRETCH_BYTES (256 * KIB)

struct shm_exposure {
	struct exposure base;
	struct region region;
};

struct shm_key {
	uint32_t file;
	uint32_t writable;
	uint64_t file_bytes;
	uint64_t offset;
	uint64_t length;
	uint64_t guard_offset;
	uint64_t guard_value;
};

_Static_assert(sizeof(struct shm_key) <= sizeof(struct region_key), "it travels in one");

struct shm_window {
	struct window base;
	struct shm_key key;
	const struct shm_file *file;
	bool locked;
	bool fenced; /* before it took the lock, so nothing is written */
};

static int shm_expose(struct listener *listener, const struct region *region,
                      struct exposure **exposure)
{
	if (region->fd < 0)
		return fail(RPKV_UNSUPPORTED,
		            "this memory has no file that another process could map");

	struct shm_exposure *made = malloc(sizeof(*made));

	if (made == NULL)
		return fail_memory();
	*made = (struct shm_exposure){{listener->transport}, *region};
	*exposure = &made->base;
	return RPKV_OK;
}

/* Opened anew: a duplicate would share its locks with the server's own descriptor. */
static int hand_over_file(struct shm_link *shm, const struct region *region)
{
	char path[40];

	if (shm->file_count == SHM_MOST_FILES)
		return fail(RPKV_UNSUPPORTED, "a connection takes no more files");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", region->fd);

	const int fd = DESCRIPTOR_FROM(
		open(path, (region->writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY));

	if (fd < 0) {
		error_set_errno(
			"cannot open the pool again for a client; check /proc and ulimit -n");
		return RPKV_BUSY;
	}

	const int status = shm_hand_over(shm, fd);

	descriptor_close(fd);
	if (status == RPKV_OK)
		shm->files[shm->file_count++] =
			(struct shm_file){.fd = region->fd, .writable = region->writable};
	return status;
}

static int shm_grant(struct link *link, struct exposure *exposure, struct region_key *key)
{
	struct shm_link *shm = (struct shm_link *)link;
	const struct region *region = &((struct shm_exposure *)exposure)->region;
	uint32_t file = SHM_RINGS_FILE + 1;

	while (file < shm->file_count &&
	       (shm->files[file].fd != region->fd || shm->files[file].writable != region->writable))
		file++;

	const struct shm_key made = {
		file,           region->writable,     region->file_bytes, region->file_offset,
		region->length, region->guard_offset, region->guard_value};

	*key = (struct region_key){0};
	memcpy(key->bytes, &made, sizeof(made));
	return file < shm->file_count ? RPKV_OK : hand_over_file(shm, region);
}

static void shm_revoke(struct exposure *exposure)
{
	free(exposure);
}

/* On fsdax, only a synchronous mapping makes a flush of cache lines durable. */
static int map_file(struct shm_link *shm, struct shm_file *file, const struct shm_key *key)
{
	const int access = PROT_READ | (key->writable ? PROT_WRITE : 0);
	void *mapping =
		map_unforked(key->file_bytes, access, MAP_SHARED_VALIDATE | MAP_SYNC, file->fd);

	if (mapping == MAP_FAILED && (errno == EOPNOTSUPP || errno == EINVAL))
		mapping = map_unforked(key->file_bytes, access, MAP_SHARED, file->fd);
	if (mapping == MAP_FAILED) {
		error_set_errno("cannot map the server's memory; check ulimit -v");
		return RPKV_BUSY;
	}
	/* Windows may still point into the shorter mapping of a file that has grown. */
	if (file->mapping != NULL &&
	    buffer_append(&shm->outgrown, file, sizeof(*file)) != RPKV_OK) {
		munmap(mapping, key->file_bytes);
		return RPKV_IO;
	}
	free(file->populated);
	/* Without the flags, pages are mapped as they are first written. */
	*file = (struct shm_file){file->fd, key->writable, mapping, key->file_bytes,
	                          key->writable ? calloc(key->file_bytes / STRETCH_BYTES + 1, 1)
	                                        : NULL};
	return RPKV_OK;
}

static bool guard_stands(const struct shm_window *window)
{
	const struct shm_key *key = &window->key;

	return key->guard_value == 0 ||
	       atomic_load((_Atomic uint64_t *)(window->file->mapping + key->guard_offset)) ==
	               key->guard_value;
}

static int fail_fenced(void)
{
	return fail(RPKV_FENCED, "the server has taken the region back");
}

static bool key_fits(const struct shm_key *key, const struct shm_file *file)
{
	return key->offset <= file->bytes && key->length <= file->bytes - key->offset &&
	       key->offset % 8 == 0 && key->guard_offset % 8 == 0 &&
	       key->guard_offset < file->bytes && (!key->writable || file->writable);
}

static int shm_attach(struct link *link, const struct region_key *given, struct window **window)
{
	struct shm_link *shm = (struct shm_link *)link;
	struct shm_window made = {0};

	memcpy(&made.key, given->bytes, sizeof(made.key));
	/* The descriptor was sent before the key. */
	if (made.key.file >= shm->file_count)
		shm_woken(link);
	if (shm->failure.status != RPKV_OK)
		return failure_report(&shm->failure);
	if (made.key.file == SHM_RINGS_FILE || made.key.file >= shm->file_count)
		return fail_malformed_key();

	struct shm_file *file = &shm->files[made.key.file];
	const int status = file->mapping == NULL || made.key.file_bytes > file->bytes
	                           ? map_file(shm, file, &made.key)
	                           : RPKV_OK;

	if (status != RPKV_OK)
		return status;
	if (!key_fits(&made.key, file))
		return fail_malformed_key();
	made.base = (struct window){made.key.length, file->mapping + made.key.offset};
	made.file = file;
	if (!guard_stands(&made))
		return fail_fenced();

	struct shm_window *kept = malloc(sizeof(*kept));

	if (kept == NULL)
		return fail_memory();
	*kept = made;
	*window = &kept->base;
	return RPKV_OK;
}

static int set_lock(const struct shm_window *window, short type)
{
	struct flock range = {.l_type = type,
	                      .l_whence = SEEK_SET,
	                      .l_start = (off_t)window->key.offset,
	                      .l_len = (off_t)window->key.length};

	return fcntl(window->file->fd, F_OFD_SETLK, &range);
}

static void shm_rest(struct window *window)
{
	struct shm_window *own = (struct shm_window *)window;

	if (!own->locked)
		return;
	/* No store may land once the range is another's. */
	flush_fence();
	set_lock(own, F_UNLCK);
	own->locked = false;
}

static void shm_detach(struct link *link, struct window *window)
{
	if (!link->inherited)
		shm_rest(window);
	free(window);
}

/* One call in place of a fault for each page, and only once. Old kernels refuse it, and fault. */
static void populate(const struct shm_file *file, const struct shm_key *key)
{
	for (uint64_t stretch = key->offset / STRETCH_BYTES;
	     file->populated != NULL && stretch * STRETCH_BYTES < key->offset + key->length;
	     stretch++) {
		const uint64_t start = stretch * STRETCH_BYTES;

		if (!file->populated[stretch])
			madvise(file->mapping + start, min_u64(STRETCH_BYTES, file->bytes - start),
			        MADV_POPULATE_WRITE);
		file->populated[stretch] = true;
	}
}

/* Not before the first write, so that a handle that only reads keeps no space from the server. */
static int lock_range(struct shm_link *shm, struct shm_window *window)
{
	if (set_lock(window, F_RDLCK) != 0)
		return failure_keep(&shm->failure, fail_errno("cannot lock a range of the pool"));
	window->locked = true;
	window->fenced = !guard_stands(window);
	populate(window->file, &window->key);
	return RPKV_OK;
}

static int check_range(const struct window *window, uint64_t offset, size_t length)
{
	if (offset > window->length || length > window->length - offset)
		return fail(RPKV_INVALID, "the range lies outside the region");
	return RPKV_OK;
}

static int shm_write(struct link *link, struct window *window, uint64_t offset, const void *bytes,
                     size_t length, size_t *taken)
{
	struct shm_link *shm = (struct shm_link *)link;
	struct shm_window *own = (struct shm_window *)window;
	int status = own->key.writable ? check_range(window, offset, length)
	                               : fail(RPKV_INVALID, "the region is for reading only");

	*taken = 0;
	if (status == RPKV_OK && !own->locked)
		status = lock_range(shm, own);
	if (status != RPKV_OK)
		return status;
	if (!own->fenced)
		flush_copy(own->file->mapping + own->key.offset + offset, bytes, length);
	shm->unfenced = true;
	*taken = length;
	return RPKV_OK;
}

static int shm_post(struct link *link, uint64_t *ticket)
{
	struct shm_link *shm = (struct shm_link *)link;

	flush_fence();
	shm->unfenced = false;
	*ticket = ++shm->ticket;
	return RPKV_OK;
}

static int shm_flush(struct link *link, struct window *window, uint64_t *ticket)
{
	/* The server lowers the guard, fences, and reads the records: one of us sees the other. */
	flush_full_fence();
	if (!guard_stands((struct shm_window *)window))
		return fail_fenced();
	((struct shm_link *)link)->unfenced = false;
	*ticket = ++((struct shm_link *)link)->ticket;
	return RPKV_OK;
}

static int shm_read(struct link *link, struct window *window, uint64_t offset, void *bytes,
                    size_t length, size_t *taken, uint64_t *ticket)
{
	const int status = check_range(window, offset, length);

	*taken = status == RPKV_OK ? length : 0;
	if (status != RPKV_OK)
		return status;
	memcpy(bytes, window->mapped + offset, length);
	*ticket = ++((struct shm_link *)link)->ticket;
	return RPKV_OK;
}

static int shm_completed(struct link *link, uint64_t *ticket)
{
	*ticket = ((struct shm_link *)link)->ticket;
	return RPKV_OK;
}

const struct one_sided shm_one_sided = {
	.shares_mappings = true,
	.expose = shm_expose,
	.grant = shm_grant,
	.revoke = shm_revoke,
	.attach = shm_attach,
	.detach = shm_detach,
	.rest = shm_rest,
	.write = shm_write,
	.flush = shm_flush,
	.post = shm_post,
	.read = shm_read,
	.completed = shm_completed,
};
