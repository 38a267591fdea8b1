/* Opening a real file that this release must not touch. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/pool.h"
#include "tests/unit/rig.h"

struct pool_file {
	char folder[PATH_MAX / 2];
	char path[PATH_MAX];
	uint8_t *bytes;
	struct superblock *copies;
};

static int make_pool_file(void **state)
{
	static struct pool_file file;
	const char *parent = getenv("TMPDIR");
	struct pool pool;

	*state = &file;
	snprintf(file.folder, sizeof(file.folder), "%s/rpkv-XXXXXX",
	         parent != NULL ? parent : "/tmp");
	assert_non_null(mkdtemp(file.folder));
	snprintf(file.path, sizeof(file.path), "%s/pool", file.folder);
	assert_int_equal(
		pool_create(file.path, (struct pool_wishes){.pool_bytes = RPKV_MIN_POOL_SIZE}),
		RPKV_OK);
	assert_int_equal(pool_open(file.path, 0, &pool), RPKV_OK);
	file.bytes = mmap(NULL, RPKV_MIN_POOL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
	                  pool.medium.fd, 0);
	assert_true(file.bytes != MAP_FAILED);
	file.copies = (struct superblock *)(file.bytes + pool.layout.super.root_offset);
	pool_close(&pool);
	return 0;
}

static int remove_pool_file(void **state)
{
	const struct pool_file *file = *state;

	munmap(file->bytes, RPKV_MIN_POOL_SIZE);
	return unlink(file->path) != 0 || rmdir(file->folder) != 0;
}

static void assert_refused_unchanged(const struct pool_file *file, int status, const char *reason)
{
	const uint64_t before = checksum_of(file->bytes, RPKV_MIN_POOL_SIZE);
	struct pool pool;

	assert_int_equal(pool_open(file->path, 0, &pool), status);
	assert_non_null(strstr(rpkv_errmsg(), reason));
	assert_int_equal(checksum_of(file->bytes, RPKV_MIN_POOL_SIZE), before);
}

static void a_newer_format_is_refused_unchanged(void **state)
{
	const struct pool_file *file = *state;

	for (struct superblock *super = file->copies; super < file->copies + 2; super++) {
		super->format++;
		super->checksum = checksum_of(super, offsetof(struct superblock, checksum));
	}
	assert_refused_unchanged(file, RPKV_UNSUPPORTED, "newer rpkv");
}

static void one_superblock_is_enough_and_none_is_refused_unchanged(void **state)
{
	const struct pool_file *file = *state;
	const uint64_t seed = file->copies[0].hash_seed;
	struct pool pool;

	file->copies[0].hash_seed ^= 1;
	assert_int_equal(pool_open(file->path, 0, &pool), RPKV_OK);
	assert_int_equal(pool.layout.super.hash_seed, seed);
	pool_close(&pool);
	file->copies[0].hash_seed = file->copies[1].hash_seed = seed ^ 1;
	assert_refused_unchanged(file, RPKV_CORRUPT, "not an rpkv pool");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_newer_format_is_refused_unchanged, make_pool_file,
	                                        remove_pool_file),
		cmocka_unit_test_setup_teardown(
			one_superblock_is_enough_and_none_is_refused_unchanged, make_pool_file,
			remove_pool_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
