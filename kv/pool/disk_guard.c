#include "kv/pool/disk_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/pool/objects_format.h"

int disk_guard_try_file(int fd)
{
	uint64_t word = 0;

	if (pread(fd, &word, sizeof(word), OBJECTS_RUNTIME_OFFSET) < 0 ||
	    pwrite(fd, &word, sizeof(word), OBJECTS_RUNTIME_OFFSET) < 0 || fdatasync(fd) != 0)
		return errno;
	return 0;
}

int disk_guard_try_folder(const char *folder)
{
	const int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		return 0;

	const int error = disk_guard_try_file(fd);

	close(fd);
	return error;
}

/* Only that page, for the rest of the mapping holds the file's lock. A crash loses as much. */
void disk_guard_detach(void *base)
{
	uint8_t *page = (uint8_t *)base + OBJECTS_RUNTIME_OFFSET;
	uint8_t copy[SUPPORTED_PAGE_BYTES];

	memcpy(copy, page, sizeof(copy));
	if (mmap(page, sizeof(copy), PROT_READ | PROT_WRITE,
	         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
		memcpy(page, copy, sizeof(copy));
}
