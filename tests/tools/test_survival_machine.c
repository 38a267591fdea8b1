/* What a file survives on made-up file systems and devices. test_survival.sh has real mounts. */
#include "tests/tools/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/machine/medium_kind.h"
#include "tests/support/wrap.h"

#define BLOCK "sys/devices/block/"
#define FUSE_MAGIC 0x65735546

/* The pool's file seems to be on this kind of file system, and on device 8:1. */
static int pool = -1;
static uint32_t kind;
static bool is_fsdax;

static int looks_until_failure;
static int failure;

WRAP(int, fstatfs, int fd, struct statfs *filesystem)
{
	const int result = REAL(fstatfs)(fd, filesystem);

	if (fd == pool)
		filesystem->f_type = kind;
	return result;
}

WRAP(int, fstat, int fd, struct stat *file)
{
	const int result = REAL(fstat)(fd, file);

	if (fd == pool)
		file->st_dev = makedev(8, 1);
	return result;
}

WRAP(void *, mmap, void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	return REAL(mmap)(address, length, protection, is_fsdax ? MAP_SHARED : flags, fd, offset);
}

static bool look_fails(void)
{
	if (looks_until_failure == 0 || --looks_until_failure > 0)
		return false;
	errno = failure;
	return true;
}

WRAP(FILE *, fopen, const char *path, const char *mode)
{
	return look_fails() ? NULL : REAL(fopen)(path, mode);
}

WRAP(DIR *, opendir, const char *path)
{
	return look_fails() ? NULL : REAL(opendir)(path);
}

static int set_up(void **state)
{
	make_machine(state);

	const struct machine *machine = *state;

	add_file(machine, "pool", "");
	pool = open(joined(machine->root, "pool"), O_RDONLY | O_CLOEXEC);
	assert_true(pool >= 0);
	kind = EXT4_SUPER_MAGIC;
	return 0;
}

static int tear_down(void **state)
{
	close(pool);
	pool = -1;
	is_fsdax = false;
	looks_until_failure = 0;
	return remove_machine(state);
}

/* `cause` is a part of the doubt's, or NULL if there must be none. */
static void expect_doubt(const struct machine *machine, const char *cause)
{
	const struct survival_doubt *doubt;

	assert_int_equal(survival_judge(machine->root, pool, "pool", &doubt), RPKV_OK);
	if (cause == NULL ? doubt != NULL : doubt == NULL || strstr(doubt->cause, cause) == NULL)
		fail_msg("expected %s, not: %s", cause != NULL ? cause : "no doubt",
		         doubt != NULL ? doubt->cause : "no doubt");
}

static void mount_with(const struct machine *machine, const char *options)
{
	char text[256];

	snprintf(text, sizeof(text), "proc/self/fdinfo/%d", pool);
	add_file(machine, text, "pos:\t0\nmnt_id:\t7\n");
	snprintf(text, sizeof(text),
	         "70 1 8:2 / /other rw - ext4 /dev/sdb rw,nobarrier\n"
	         "7 1 8:1 / /a\\040-\\040b rw shared:1 - ext4 /dev/sda1 %s\n",
	         options);
	add_file(machine, "proc/self/mountinfo", text);
}

/* Device-mapper on md, on a disk and on a partition of `last`. */
static void stack_on(const struct machine *machine, const char *last)
{
	add_link(machine, "sys/dev/block/8:1", BLOCK "dm-0");
	add_link(machine, BLOCK "dm-0/slaves/md0", BLOCK "md0");
	add_link(machine, BLOCK "md0/slaves/sda", BLOCK "sda");
	add_file(machine, BLOCK "sda/size", "1\n");
	add_link(machine, BLOCK "md0/slaves/part", joined(last, "part"));
	add_file(machine, joined(last, "part/partition"), "1\n");
}

static void only_known_file_systems_survive(void **state)
{
	static const struct {
		uint32_t kind;
		const char *cause;
	} cases[] = {
		{EXT4_SUPER_MAGIC, NULL},
		{XFS_SUPER_MAGIC, NULL},
		{BTRFS_SUPER_MAGIC, NULL},
		{NFS_SUPER_MAGIC, NULL},
		{FUSE_MAGIC, "FUSE"},
		{V9FS_MAGIC, "9p"},
		{HUGETLBFS_MAGIC, "is lost"},
		{0x12345, "not known"},
		{OVERLAYFS_SUPER_MAGIC, "cannot see"},
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		kind = cases[i].kind;
		expect_doubt(*state, cases[i].cause);
	}
}

static void only_whole_options_of_its_own_mount_count(void **state)
{
	mount_with(*state, "rw,barrier=01,x=nobarrier");
	expect_doubt(*state, NULL);
	mount_with(*state, "rw,barrier=0,discard");
	expect_doubt(*state, "barriers");
	mount_with(*state, "rw,fsync_mode=nobarrier");
	expect_doubt(*state, "barriers");
}

static void zram_does_not_survive(void **state)
{
	add_link(*state, "sys/dev/block/8:1", BLOCK "zram0");
	add_file(*state, BLOCK "zram0/size", "1\n");
	expect_doubt(*state, "in RAM");
}

static void a_stack_on_disks_survives(void **state)
{
	stack_on(*state, BLOCK "sdb");
	expect_doubt(*state, NULL);
}

static void a_stack_with_one_ram_disk_does_not(void **state)
{
	stack_on(*state, BLOCK "ram12");
	expect_doubt(*state, "in RAM");
}

static void a_stack_on_a_loop_device_is_judged_by_its_file(void **state)
{
	const int memory = memfd_create("image", MFD_CLOEXEC);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d\n", memory);
	stack_on(*state, BLOCK "loop3");
	add_file(*state, BLOCK "loop3/loop/backing_file", path);
	expect_doubt(*state, "a file in RAM");
	close(memory);
	add_file(*state, BLOCK "loop3/loop/backing_file", "/no/such/image (deleted)\n");
	expect_doubt(*state, "out of reach");
}

static void a_cycle_ends(void **state)
{
	add_link(*state, "sys/dev/block/8:1", BLOCK "dm-0");
	add_link(*state, BLOCK "dm-0/slaves/dm-0", BLOCK "dm-0");
	expect_doubt(*state, "too deep");
}

static void a_lack_of_resources_is_no_verdict(void **state)
{
	static const int lacks[] = {ENOMEM, EMFILE, ENFILE};
	const struct machine *machine = *state;
	const struct survival_doubt *doubt;

	mount_with(machine, "rw");
	stack_on(machine, BLOCK "sdb");
	for (size_t i = 0; i < COUNT_OF(lacks); i++)
		for (int look = 1;; look++) {
			failure = lacks[i];
			looks_until_failure = look;

			const int status = survival_judge(machine->root, pool, "pool", &doubt);

			if (looks_until_failure > 0) {
				assert_true(look > 10);
				break;
			}
			assert_int_equal(status, RPKV_IO);
			assert_non_null(strstr(rpkv_errmsg(), strerror(failure)));
		}
}

static void a_read_only_descriptor_shows_fsdax(void **state)
{
	struct medium medium;

	(void)state;
	is_fsdax = true;
	assert_int_equal(medium_identify(pool, "pool", &medium), RPKV_OK);
	assert_int_equal(medium.kind, RPKV_MEDIUM_FSDAX);
	assert_true(medium.survives_power_loss);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_known_file_systems_survive),
		TEST(only_whole_options_of_its_own_mount_count),
		TEST(zram_does_not_survive),
		TEST(a_stack_on_disks_survives),
		TEST(a_stack_with_one_ram_disk_does_not),
		TEST(a_stack_on_a_loop_device_is_judged_by_its_file),
		TEST(a_cycle_ends),
		TEST(a_lack_of_resources_is_no_verdict),
		TEST(a_read_only_descriptor_shows_fsdax),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
