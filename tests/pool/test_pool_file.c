/* A real pool file, where this release meets a later one or damage. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/rpkv.h"
#include "kv/pool/pool.h"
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
		pool_create(file.path, (struct create_options){.pool_bytes = RPKV_MIN_POOL_SIZE}),
		RPKV_OK);
	assert_int_equal(pool_open(file.path, POOL_WRITE, 0, &pool), RPKV_OK);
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

	assert_int_equal(pool_open(file->path, POOL_WRITE, 0, &pool), status);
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
	assert_int_equal(pool_open(file->path, POOL_WRITE, 0, &pool), RPKV_OK);
	assert_int_equal(pool.layout.super.hash_seed, seed);
	pool_close(&pool);
	file->copies[0].hash_seed = file->copies[1].hash_seed = seed ^ 1;
	assert_refused_unchanged(file, RPKV_CORRUPT, "not an rpkv pool");
}

static void salvage_takes_the_options_of_a_later_release(void **state)
{
	const struct pool_file *file = *state;
	struct {
		rpkv_options known;
		uint8_t added[2048];
	} options = {.known = {.struct_size = sizeof(options)}};
	char rescued[PATH_MAX];

	snprintf(rescued, sizeof(rescued), "%s/rescued", file->folder);
	assert_int_equal(rpkv_salvage(file->path, rescued, &options.known, NULL, NULL), RPKV_OK);
	assert_int_equal(unlink(rescued), 0);
}

/* A pool opens only if its segments are of this size, so the rule is part of the format. */
static void segments_have_their_formats_sizes(void **state)
{
	static const struct {
		uint64_t pool_bytes;
		uint64_t max_value;
		uint64_t segment_bytes;
	} sizes[] = {
		{64 * MIB, MIB, 1280 * KIB},
		{64 * MIB, MIB + 1, 1344 * KIB},
		{256 * MIB, MIB, 2304 * KIB},
		{GIB, MIB, 6400 * KIB},
		{2 * GIB, 64 * MIB, 64 * MIB + 256 * KIB},
		{100 * GIB, MIB, 13056 * KIB},
		{3072 * GIB, MIB, 64 * MIB + 256 * KIB},
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		uint32_t chosen = 0;

		assert_int_equal(
			layout_choose_segment(sizes[i].pool_bytes, sizes[i].max_value, &chosen),
			RPKV_OK);
		assert_int_equal(chosen, sizes[i].segment_bytes);
	}
}

/* A client of release 1.0 checks the geometry in its view by that release's rule. */
static void a_view_has_a_geometry_of_format_1(void **state)
{
	struct superblock super = *((const struct pool_file *)*state)->copies;

	super.pool_bytes = GIB;
	assert_int_equal(layout_choose_segment(GIB, super.max_value, &super.segment_bytes),
	                 RPKV_OK);
	super = superblock_in_format(&super, 1);
	assert_int_equal(superblock_check(&super), RPKV_OK);
	assert_int_equal(super.segment_bytes, super.max_value + 256 * KIB);
}

#define FILE_TEST(test) cmocka_unit_test_setup_teardown(test, make_pool_file, remove_pool_file)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FILE_TEST(a_newer_format_is_refused_unchanged),
		FILE_TEST(one_superblock_is_enough_and_none_is_refused_unchanged),
		FILE_TEST(salvage_takes_the_options_of_a_later_release),
		FILE_TEST(a_view_has_a_geometry_of_format_1),
		cmocka_unit_test(segments_have_their_formats_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
