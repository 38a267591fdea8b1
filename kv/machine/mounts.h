/* What /proc says of the mount that holds an open file. */
#ifndef KV_MACHINE_MOUNTS_H
#define KV_MACHINE_MOUNTS_H

#include <limits.h>
#include <stdbool.h>

struct mount_entry {
	char *line;          /* holds the next two; the caller frees it */
	const char *source;  /* for a disk, its device */
	const char *options; /* the file system's own, between commas */
};

/*
 * Reads `root`/proc. Returns 0 or an errno: ENOENT if there is no /proc, or if it does not list the
 * mount, as happens in a chroot. The entry's strings are then empty.
 */
int mount_entry_find(const char *root, int fd, struct mount_entry *entry);

bool mount_has_option(const struct mount_entry *entry, const char *option);

/* The value of an option, whose `name` ends with '='. False if it is absent or too long. */
bool mount_path_option(const struct mount_entry *entry, const char *name, char path[PATH_MAX]);

#endif
