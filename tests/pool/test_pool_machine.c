/* A real pool file, on machines with other pages and with or without an unsafe-shutdown counter. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/rpkv.h"
#include "kv/base/flush.h"
#include "kv/pool/objects_format.h"
#include "kv/pool/pool.h"
#include "kv/pool/shutdown_check.h"
#include "tests/support/scratch.h"
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"

static struct scratch scratch;
static struct objects_header *header;
static enum shutdown_counter counter;
static int page_bytes;

WRAP(enum shutdown_counter, shutdown_counter_of_medium, const struct medium *medium)
{
	(void)medium;
	return counter;
}

WRAP(int, getpagesize, void)
{
	return page_bytes != 0 ? page_bytes : REAL(getpagesize)();
}

/* While `watching`, these follow the header on its way to the medium. */
static bool watching;
static struct objects_header flushed;
static struct objects_header durable[2];
static size_t durable_count;

static void note_durable(const struct objects_header *image)
{
	if (!watching)
		return;
	assert_true(durable_count < COUNT_OF(durable));
	durable[durable_count++] = *image;
}

WRAP(int, msync, void *address, size_t length, int flags)
{
	note_durable(header);
	return REAL(msync)(address, length, flags);
}

WRAP(void, flush_lines, const void *address, size_t length)
{
	if (watching)
		memcpy(&flushed, address, min_u64(length, sizeof(flushed)));
	REAL(flush_lines)(address, length);
}

WRAP(void, flush_fence, void)
{
	note_durable(&flushed);
	REAL(flush_fence)();
}

static int make_pool(void **state)
{
	rpkv *db;

	(void)state;
	counter = SHUTDOWN_COUNTER_ABSENT;
	page_bytes = 0;
	watching = false;
	assert_true(scratch_on_disk(&scratch));
	assert_int_equal(rpkv_open(scratch.pool, NULL, &db), RPKV_OK);
	assert_int_equal(rpkv_put(db, "key", 3, "value", 5), RPKV_OK);
	rpkv_close(db);

	const int fd = open(scratch.pool, O_RDWR | O_CLOEXEC);

	header = mmap(NULL, sizeof(*header), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_true(header != MAP_FAILED);
	return close(fd);
}

static int remove_pool(void **state)
{
	(void)state;
	munmap(header, sizeof(*header));
	scratch_remove(&scratch);
	return 0;
}

static bool check_is_on(void)
{
	return (header->required_features & OBJECTS_CHECKS_SHUTDOWN) != 0;
}

static void expect_whole_with(enum shutdown_counter found)
{
	const void *value;
	size_t length;
	rpkv *db;

	counter = found;
	if (rpkv_open(scratch.pool, NULL, &db) != RPKV_OK)
		fail_msg("%s", rpkv_errmsg());
	assert_int_equal(rpkv_get(db, "key", 3, &value, &length), RPKV_OK);
	assert_int_equal(length, 5);
	assert_memory_equal(value, "value", 5);
	rpkv_close(db);
}

static void expect_refusal(int status, const char *reason)
{
	const struct objects_header before = *header;
	rpkv *db;

	assert_int_equal(rpkv_open(scratch.pool, NULL, &db), status);
	if (strstr(rpkv_errmsg(), reason) == NULL)
		fail_msg("no '%s' in: %s", reason, rpkv_errmsg());
	assert_memory_equal(header, &before, sizeof(before));
}

/* Leaves the record that a crash leaves on NVDIMMs with this count and identity. */
static void record_a_crash(uint64_t unsafe_shutdowns, uint64_t device_id)
{
	uint32_t words[sizeof(header->shutdown) / sizeof(uint32_t)];
	uint32_t sum = 0;
	uint32_t sum_of_sums = 0;

	expect_whole_with(SHUTDOWN_COUNTER_PRESENT);
	header->shutdown = (struct shutdown_record){
		.unsafe_shutdowns = unsafe_shutdowns, .device_id = device_id, .left_open = 1};
	memcpy(words, &header->shutdown, sizeof(words));
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		sum += words[i];
		sum_of_sums += sum;
	}
	header->shutdown.checksum = (uint64_t)sum_of_sums << 32 | sum;
}

static void the_check_follows_the_hardware(void **state)
{
	(void)state;
	assert_false(check_is_on());
	expect_whole_with(SHUTDOWN_COUNTER_UNKNOWN);
	assert_false(check_is_on());
	expect_whole_with(SHUTDOWN_COUNTER_PRESENT);
	assert_true(check_is_on());
	expect_whole_with(SHUTDOWN_COUNTER_UNKNOWN);
	assert_true(check_is_on());
	expect_whole_with(SHUTDOWN_COUNTER_ABSENT);
	assert_false(check_is_on());
}

static void a_crash_while_switching_leaves_a_pool_that_opens(void **state)
{
	(void)state;
	for (int i = 0; i < 6; i++) {
		expect_whole_with(i % 2 == 0 ? SHUTDOWN_COUNTER_ABSENT : SHUTDOWN_COUNTER_PRESENT);
		/* Whichever of the two words reached the medium, they differ by just this. */
		header->required_features ^= OBJECTS_CHECKS_SHUTDOWN;
		expect_whole_with((enum shutdown_counter)(i / 2));
	}
}

static void the_record_is_durably_cleared_before_the_check_comes_on(void **state)
{
	static const enum rpkv_medium kinds[] = {RPKV_MEDIUM_FSDAX, RPKV_MEDIUM_DEVDAX};
	struct medium medium = {.fd = open(scratch.pool, O_RDWR | O_CLOEXEC),
	                        .bytes = RPKV_MIN_POOL_SIZE};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		expect_whole_with(SHUTDOWN_COUNTER_ABSENT);
		header->shutdown.left_open = 1;
		flushed = *header;
		durable_count = 0;
		medium.kind = kinds[i];
		watching = true;
		assert_int_equal(shutdown_check_fit((const uint8_t *)header, &medium,
		                                    SHUTDOWN_COUNTER_PRESENT, scratch.pool),
		                 RPKV_OK);
		watching = false;
		assert_true(check_is_on());
		assert_int_equal(durable_count, 2);
		assert_int_equal(durable[0].shutdown.left_open, 0);
		assert_int_equal(durable[0].required_features & OBJECTS_CHECKS_SHUTDOWN, 0);
		assert_memory_equal(&durable[1], header, sizeof(*header));
	}
	close(medium.fd);
}

static void a_damaged_header_gets_no_new_checksum(void **state)
{
	(void)state;
	header->other_summed[20] ^= 1;
	counter = SHUTDOWN_COUNTER_PRESENT;
	expect_refusal(RPKV_CORRUPT, "libpmemobj refuses");
}

static void a_changed_count_is_refused_wherever_the_pool_is(void **state)
{
	(void)state;
	record_a_crash(7, 0);
	for (counter = SHUTDOWN_COUNTER_ABSENT; counter <= SHUTDOWN_COUNTER_UNKNOWN; counter++)
		expect_refusal(RPKV_CORRUPT, "unsafe shutdown");
}

static void a_pool_that_left_its_nvdimms_while_open_is_refused(void **state)
{
	(void)state;
	record_a_crash(0, 42);
	counter = SHUTDOWN_COUNTER_ABSENT;
	expect_refusal(RPKV_CORRUPT, "moved from them");
}

static void a_crash_where_nothing_counts_turns_the_check_off(void **state)
{
	(void)state;
	record_a_crash(0, 0);
	expect_whole_with(SHUTDOWN_COUNTER_ABSENT);
	assert_false(check_is_on());
}

static void larger_pages_are_refused_before_anything_is_written(void **state)
{
	char path[PATH_MAX];

	(void)state;
	page_bytes = 64 * KIB;
	expect_refusal(RPKV_UNSUPPORTED, "pages of 64 KiB");
	snprintf(path, sizeof(path), "%s/new", scratch.folder);
	assert_int_equal(rpkv_create(path, NULL), RPKV_UNSUPPORTED);
	assert_non_null(strstr(rpkv_errmsg(), "boot a kernel with 4 KiB pages"));
	assert_int_not_equal(access(path, F_OK), 0);
	page_bytes = 0;
	expect_whole_with(SHUTDOWN_COUNTER_ABSENT);
}

/* libpmemobj records where its lanes are, after the layout's name. */
static void libpmemobj_has_the_layout_that_we_assume(void **state)
{
	const int fd = open(scratch.pool, O_RDONLY | O_CLOEXEC);
	uint64_t lanes_count_heap[3] = {0};
	uint64_t heap_size = 0;

	(void)state;
	assert_int_equal(pread(fd, lanes_count_heap, 24, OBJECTS_RUNTIME_OFFSET + KIB), 24);
	assert_int_equal(pread(fd, &heap_size, 8, OBJECTS_HEAP_SIZE_OFFSET), 8);
	close(fd);
	assert_int_equal(lanes_count_heap[0], OBJECTS_LANES_OFFSET);
	assert_int_equal(lanes_count_heap[2] + heap_size, RPKV_MIN_POOL_SIZE);
}

#define POOL_TEST(test) cmocka_unit_test_setup_teardown(test, make_pool, remove_pool)

int main(void)
{
	const struct CMUnitTest tests[] = {
		POOL_TEST(the_check_follows_the_hardware),
		POOL_TEST(a_crash_while_switching_leaves_a_pool_that_opens),
		POOL_TEST(the_record_is_durably_cleared_before_the_check_comes_on),
		POOL_TEST(a_damaged_header_gets_no_new_checksum),
		POOL_TEST(a_changed_count_is_refused_wherever_the_pool_is),
		POOL_TEST(a_pool_that_left_its_nvdimms_while_open_is_refused),
		POOL_TEST(a_crash_where_nothing_counts_turns_the_check_off),
		POOL_TEST(larger_pages_are_refused_before_anything_is_written),
		POOL_TEST(libpmemobj_has_the_layout_that_we_assume),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
