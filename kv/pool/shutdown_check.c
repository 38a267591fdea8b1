#include "kv/pool/shutdown_check.h"

#include <errno.h>
#include <libpmemobj.h>
#include <sys/mman.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/flush.h"
#include "kv/base/wait.h"
#include "kv/pool/objects_format.h"

/* The setting belongs to the whole process, and we change it for a moment. */
#define SETTING "sds.at_create"
static struct lock setting_lock;

PMEMobjpool *shutdown_check_create_without(const char *path, const char *layout, uint64_t bytes,
                                           mode_t mode)
{
	int before = 0;
	int off = 0;

	lock_acquire(&setting_lock);
	pmemobj_ctl_get(NULL, SETTING, &before);
	pmemobj_ctl_set(NULL, SETTING, &off);

	PMEMobjpool *objects = pmemobj_create(path, layout, bytes, mode);
	const int cause = errno;

	pmemobj_ctl_set(NULL, SETTING, &before);
	lock_release(&setting_lock);
	errno = cause;
	return objects;
}

/* A libpmemobj that was built without the check would refuse a pool that asks for it. */
static bool libpmemobj_has_check(void)
{
	int setting = 0;

	lock_acquire(&setting_lock);
	pmemobj_ctl_get(NULL, SETTING, &setting);
	lock_release(&setting_lock);
	return setting != 0;
}

static uint32_t features_with_check(const struct objects_header *header, bool on)
{
	return (header->required_features & ~OBJECTS_CHECKS_SHUTDOWN) |
	       (on ? OBJECTS_CHECKS_SHUTDOWN : 0);
}

/* libpmemobj's checksum. The last `zeros` words of what it covers count as zeros. */
static uint64_t fletcher(const uint32_t *words, size_t count, size_t zeros)
{
	uint32_t sum = 0;
	uint32_t sum_of_sums = 0;

	for (size_t i = 0; i < count; i++) {
		sum += i + zeros < count ? words[i] : 0;
		sum_of_sums += sum;
	}
	return (uint64_t)sum_of_sums << 32 | sum;
}

/* The header's, as it would be with the check on or off. */
static uint64_t checksum_with_check(const struct objects_header *header, bool on)
{
	uint32_t words[sizeof(*header) / sizeof(uint32_t)] = {0};

	memcpy(words, header, offsetof(struct objects_header, unused));
	words[offsetof(struct objects_header, required_features) / sizeof(uint32_t)] =
		features_with_check(header, on);
	return fletcher(words, COUNT_OF(words), 0);
}

bool objects_header_is_intact(const uint8_t *base)
{
	const struct objects_header *header = (const struct objects_header *)base;
	const uint8_t *description = base + OBJECTS_RUNTIME_OFFSET;

	return (header->checksum == checksum_with_check(header, false) ||
	        header->checksum == checksum_with_check(header, true)) &&
	       load_u64(description + OBJECTS_DESCRIPTION_BYTES - sizeof(uint64_t)) ==
	               fletcher((const uint32_t *)description,
	                        OBJECTS_DESCRIPTION_BYTES / sizeof(uint32_t), 2);
}

bool shutdown_check_is_pending(const uint8_t *base)
{
	const struct objects_header *header = (const struct objects_header *)base;

	return header->required_features & OBJECTS_CHECKS_SHUTDOWN && header->shutdown.left_open;
}

/* Returns 0 or an errno value. */
static int persist_header(struct objects_header *header, const struct medium *medium)
{
	if (medium->kind != RPKV_MEDIUM_DEVDAX)
		return msync(header, sizeof(*header), MS_SYNC) == 0 ? 0 : errno;
	flush_lines(header, sizeof(*header));
	flush_fence();
	return 0;
}

static int switch_check(const struct medium *medium, bool on, bool keep_record, const char *path)
{
	/* A DAX device maps only whole units of its alignment, so this maps all of it. */
	struct objects_header *header =
		mmap(NULL, medium->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, medium->fd, 0);
	int error = 0;

	if (header == MAP_FAILED)
		return fail_errno("cannot map %s", path);
	/* The record goes first, so that a check that comes on never finds a stale one. */
	if (!keep_record) {
		header->shutdown = (struct shutdown_record){0};
		error = persist_header(header, medium);
	}
	if (error == 0) {
		header->required_features = features_with_check(header, on);
		header->checksum = checksum_with_check(header, on);
		error = persist_header(header, medium);
	}
	munmap(header, medium->bytes);
	errno = error;
	return error == 0 ? RPKV_OK : fail_errno("cannot write the header of %s", path);
}

/* Whether the pool was left open on hardware with a counter, which it can no longer consult. */
static bool has_left_its_counter(const struct shutdown_record *record, const struct medium *medium)
{
	/* Release 1.0 turned the check on for every DAX device, and recorded 0 for no counter. */
	const bool never_counted = record->unsafe_shutdowns == 0 &&
	                           (medium->kind == RPKV_MEDIUM_DEVDAX || record->device_id == 0);

	return record->left_open && !never_counted;
}

int shutdown_check_fit(const uint8_t *base, const struct medium *medium,
                       enum shutdown_counter counter, const char *path)
{
	const struct objects_header *header = (const struct objects_header *)base;
	const bool is_on = (header->required_features & OBJECTS_CHECKS_SHUTDOWN) != 0;
	const bool is_whole = header->checksum == checksum_with_check(header, is_on);
	bool wanted = is_on;

	/*
	 * A crash in switch_check can leave the feature and the checksum out of step, which is
	 * mended below. Any other mismatch is damage, and libpmemobj reports it.
	 */
	if (!is_whole && header->checksum != checksum_with_check(header, !is_on))
		return RPKV_OK;
	if (counter == SHUTDOWN_COUNTER_PRESENT && libpmemobj_has_check())
		wanted = true;
	if (counter == SHUTDOWN_COUNTER_ABSENT) {
		if (is_on && has_left_its_counter(&header->shutdown, medium))
			return shutdown_check_fail(path);
		wanted = false;
	}
	if (is_whole && wanted == is_on)
		return RPKV_OK;
	return switch_check(medium, wanted, wanted && !is_whole, path);
}

bool shutdown_check_has_failed(const char *message)
{
	/* Only PMDK 2 has words of its own for a pool that has moved. */
	return strstr(message, "ADR failure") != NULL || strstr(message, "pool has moved") != NULL;
}

int shutdown_check_fail(const char *path)
{
	return fail(RPKV_CORRUPT,
	            "%s was open during an unsafe shutdown of its NVDIMMs, or was moved from them "
	            "without being closed, so acknowledged writes may be lost; restore a backup, "
	            "rescue its keys with kvcli copy --salvage, or accept the loss with "
	            "pmempool feature --disable SHUTDOWN_STATE and then run kvcli check",
	            path);
}
