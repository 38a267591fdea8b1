/*
 * A file survives only if each layer beneath it passes a sync on: the file system, its mount, and
 * the block devices. Overlays and loop devices lead to further files, which are judged in turn.
 */
#include "kv/machine/survival.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/machine/mounts.h"
#include "kv/machine/sysfs.h"

/* More than any real stack has. It ends a cycle, as when a loop device's mount covers its file. */
#define MOST_LAYERS 12
#define FUSE_MAGIC 0x65735546
#define USE_A_DISK "keep the pool on a disk or on persistent memory"

static const struct survival_doubt in_memory = {"it is lost when the machine stops", USE_A_DISK};
static const struct survival_doubt passed_on = {
	"it is on FUSE or 9p, where the program that serves the files may ignore a sync",
	"keep the pool on a disk's own file system, such as ext4 or XFS"};
static const struct survival_doubt unknown_kind = {
	"it is on a kind of file system that is not known to honour a sync",
	"keep the pool on ext4, XFS or btrfs"};
static const struct survival_doubt no_barriers = {
	"its file system is mounted without barriers, so a sync leaves the data in a cache",
	"mount it without nobarrier, barrier=0 or nostrictsync"};
static const struct survival_doubt volatile_overlay = {
	"it is on an overlay that is mounted volatile, which ignores every sync",
	"mount it without volatile, or keep the pool on a volume outside the overlay"};
static const struct survival_doubt overlay_without_disk = {
	"it is on an overlay whose upper layer shows no sign of a disk",
	"keep the pool on a volume outside the overlay"};
static const struct survival_doubt hidden_overlay = {
	"it is on an overlay whose options or upper layer this process cannot see",
	"mount /proc, run as the pool's owner, or keep the pool on a volume outside the overlay"};
static const struct survival_doubt device_in_memory = {
	"a block device beneath its file system keeps its data in RAM", USE_A_DISK};
static const struct survival_doubt loop_in_memory = {
	"a loop device beneath its file system keeps its data in a file in RAM",
	"move the loop device's file to a disk"};
static const struct survival_doubt hidden_loop = {
	"a loop device beneath its file system has a file that is deleted or out of reach",
	"see losetup --list, and make that file reachable; or " USE_A_DISK};
static const struct survival_doubt too_deep = {
	"the devices beneath its file system are stacked too deep to follow", USE_A_DISK};

/* As statfs names them. Several are in no header. */
static const uint32_t syncing_file_systems[] = {
	0x0000ef53, /* ext2, ext3, ext4 */
	0x58465342, /* XFS */
	0x9123683e, /* btrfs */
	0xf2f52010, /* F2FS */
	0x2fc12fc1, /* ZFS */
	0xca451a4e, /* bcachefs */
	0x01161970, /* GFS2 */
	0x7461636f, /* OCFS2 */
	0x00006969, /* NFS */
	0xff534d42, /* CIFS */
	0xfe534d42, /* SMB2 and later */
	0x00c36400, /* CephFS */
	0x0bd00bd0, /* Lustre */
	0x47504653, /* GPFS */
};

struct inquiry {
	const char *root;
	const struct survival_doubt *doubt; /* the first that was found */
	int error;                          /* an errno that leaves no verdict */
	unsigned layers;
};

static void judge_file(struct inquiry *inquiry, int fd);
static void judge_device(struct inquiry *inquiry, const char *link);

static void raise_doubt(struct inquiry *inquiry, const struct survival_doubt *doubt)
{
	if (inquiry->doubt == NULL)
		inquiry->doubt = doubt;
}

/* Takes the errno of a look, or 0. What a lack of resources hid must not pass for absent. */
static bool found(struct inquiry *inquiry, int error)
{
	if (error == ENOMEM || error == EMFILE || error == ENFILE)
		inquiry->error = error;
	return error == 0;
}

/* The same, for the result of a system call. */
static bool succeeded(struct inquiry *inquiry, int result)
{
	if (result < 0)
		found(inquiry, errno);
	return result >= 0;
}

static bool has_line(struct inquiry *inquiry, const char *folder, const char *name,
                     const char *prefix)
{
	char *line;
	const int error = sysfs_find_line(folder, name, prefix, &line);

	free(line);
	return found(inquiry, error);
}

static void judge_device_number(struct inquiry *inquiry, dev_t device)
{
	char link[PATH_MAX];

	snprintf(link, sizeof(link), "%s/sys/dev/block/%u:%u", inquiry->root, major(device),
	         minor(device));
	judge_device(inquiry, link);
}

static void judge_loop_file(struct inquiry *inquiry, const char *path)
{
	const int fd = open(path, O_PATH | O_CLOEXEC);
	struct stat file;

	if (!succeeded(inquiry, fd)) {
		raise_doubt(inquiry, &hidden_loop);
		return;
	}
	if (succeeded(inquiry, fstat(fd, &file)) && S_ISBLK(file.st_mode))
		judge_device_number(inquiry, file.st_rdev);
	else
		judge_file(inquiry, fd);
	close(fd);
	if (inquiry->doubt == &in_memory)
		inquiry->doubt = &loop_in_memory;
}

/* Device-mapper and md list the devices that they are made of. */
static void judge_members(struct inquiry *inquiry, const char *folder)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/slaves", folder) >= PATH_MAX)
		return;

	DIR *members = opendir(path);

	if (members == NULL) {
		found(inquiry, errno);
		return;
	}
	for (const struct dirent *member; (member = readdir(members)) != NULL;)
		if (member->d_name[0] != '.' &&
		    snprintf(path, sizeof(path), "%s/slaves/%s", folder, member->d_name) < PATH_MAX)
			judge_device(inquiry, path);
	closedir(members);
}

static bool is_numbered(const char *name, const char *stem)
{
	return strncmp(name, stem, strlen(stem)) == 0 && isdigit((unsigned char)name[strlen(stem)]);
}

/* The mount table leaves out an option that tune2fs made the default. This list has them all. */
static bool ext4_lacks_barriers(struct inquiry *inquiry, const char *device)
{
	char name[NAME_MAX + 32];

	snprintf(name, sizeof(name), "proc/fs/ext4/%s/options", device);
	return has_line(inquiry, inquiry->root, name, "nobarrier");
}

/* `link` leads to the device's folder in sysfs. Without sysfs, a device is taken for a disk. */
static void judge_device(struct inquiry *inquiry, const char *link)
{
	char folder[PATH_MAX];
	char *loop_file = NULL;

	if (inquiry->layers == MOST_LAYERS)
		raise_doubt(inquiry, &too_deep);
	if (inquiry->doubt != NULL || !succeeded(inquiry, realpath(link, folder) != NULL ? 0 : -1))
		return;
	if (ext4_lacks_barriers(inquiry, basename(folder)))
		raise_doubt(inquiry, &no_barriers);
	/* A partition's folder lies in that of its disk. */
	if (has_line(inquiry, folder, "partition", ""))
		folder[strlen(folder) - strlen(basename(folder)) - 1] = '\0';

	const char *name = basename(folder);

	inquiry->layers++;
	if (is_numbered(name, "zram") || is_numbered(name, "ram") || is_numbered(name, "nullb"))
		raise_doubt(inquiry, &device_in_memory);
	else if (found(inquiry, sysfs_find_line(folder, "loop/backing_file", "", &loop_file)))
		judge_loop_file(inquiry, loop_file);
	else
		judge_members(inquiry, folder);
	inquiry->layers--;
	free(loop_file);
}

static void judge_disk_mount(struct inquiry *inquiry, int fd, const struct mount_entry *mount)
{
	static const char *const unsafe[] = {"nobarrier", "barrier=0", "fsync_mode=nobarrier",
	                                     "nostrictsync"};
	struct stat file;

	for (size_t i = 0; i < COUNT_OF(unsafe); i++)
		if (mount_has_option(mount, unsafe[i]))
			raise_doubt(inquiry, &no_barriers);
	if (succeeded(inquiry, fstat(fd, &file)) && major(file.st_dev) != 0)
		judge_device_number(inquiry, file.st_dev);
	/* btrfs invents its st_dev, but its mount names a device. */
	else if (strncmp(mount->source, "/dev/", strlen("/dev/")) == 0 &&
	         succeeded(inquiry, stat(mount->source, &file)) && S_ISBLK(file.st_mode))
		judge_device_number(inquiry, file.st_rdev);
}

/* An overlay hands FIEMAP to the real file, and only a file system on a disk has extents. */
static void judge_extents(struct inquiry *inquiry, int fd)
{
	struct fiemap request = {.fm_length = 1};
	const bool is_only_a_name = (fcntl(fd, F_GETFL) & O_PATH) != 0;
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	const int readable = is_only_a_name ? open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : fd;

	if (!succeeded(inquiry, readable)) {
		raise_doubt(inquiry, &hidden_overlay);
		return;
	}
	if (!succeeded(inquiry, ioctl(readable, FS_IOC_FIEMAP, &request)))
		raise_doubt(inquiry, &overlay_without_disk);
	if (is_only_a_name)
		close(readable);
}

/*
 * The upper folder's path is the mounter's, so in a container it leads nowhere or elsewhere. An
 * overlay reports the size of its upper file system, which tells whether this is that one.
 */
static void judge_upper_folder(struct inquiry *inquiry, const struct mount_entry *mount,
                               const struct statfs *overlay)
{
	char path[PATH_MAX];
	struct statfs upper;

	if (!mount_path_option(mount, "upperdir=", path) || path[0] != '/')
		return;

	const int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (!succeeded(inquiry, fd))
		return;
	if (succeeded(inquiry, fstatfs(fd, &upper)) && upper.f_type != overlay->f_type &&
	    upper.f_blocks == overlay->f_blocks)
		judge_file(inquiry, fd);
	close(fd);
}

static void judge_overlay(struct inquiry *inquiry, int fd, const struct mount_entry *mount,
                          const struct statfs *overlay)
{
	if (mount->options[0] == '\0')
		raise_doubt(inquiry, &hidden_overlay);
	if (mount_has_option(mount, "volatile") || mount_has_option(mount, "fsync=volatile"))
		raise_doubt(inquiry, &volatile_overlay);
	judge_extents(inquiry, fd);
	judge_upper_folder(inquiry, mount, overlay);
}

static const struct survival_doubt *doubt_of_kind(uint32_t kind)
{
	for (size_t i = 0; i < COUNT_OF(syncing_file_systems); i++)
		if (kind == syncing_file_systems[i])
			return NULL;
	if (kind == OVERLAYFS_SUPER_MAGIC)
		return NULL;
	if (kind == TMPFS_MAGIC || kind == RAMFS_MAGIC || kind == HUGETLBFS_MAGIC)
		return &in_memory;
	return kind == FUSE_MAGIC || kind == V9FS_MAGIC ? &passed_on : &unknown_kind;
}

static void judge_file(struct inquiry *inquiry, int fd)
{
	struct statfs filesystem;
	struct mount_entry mount;

	if (fstatfs(fd, &filesystem) != 0) {
		inquiry->error = errno;
		return;
	}
	raise_doubt(inquiry, doubt_of_kind((uint32_t)filesystem.f_type));
	if (inquiry->doubt != NULL)
		return;
	found(inquiry, mount_entry_find(inquiry->root, fd, &mount));
	if (filesystem.f_type == OVERLAYFS_SUPER_MAGIC)
		judge_overlay(inquiry, fd, &mount, &filesystem);
	else
		judge_disk_mount(inquiry, fd, &mount);
	free(mount.line);
}

int survival_judge(const char *root, int fd, const char *path, const struct survival_doubt **doubt)
{
	struct inquiry inquiry = {.root = root};

	judge_file(&inquiry, fd);
	*doubt = inquiry.doubt;
	if (inquiry.error == 0)
		return RPKV_OK;
	errno = inquiry.error;
	if (errno == EMFILE || errno == ENFILE)
		return fail_errno("cannot examine the storage beneath %s; close files, or raise "
		                  "ulimit -n",
		                  path);
	return fail_errno("cannot examine the storage beneath %s", path);
}
