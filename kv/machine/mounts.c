#include "kv/machine/mounts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kv/machine/sysfs.h"

#define MOUNT_ID "mnt_id:"

/* By the mount's number, since its path may be covered, and btrfs and overlays invent st_dev. */
static int find_line(const char *root, int fd, char **line)
{
	char name[48];

	snprintf(name, sizeof(name), "proc/self/fdinfo/%d", fd);

	const int error = sysfs_find_line(root, name, MOUNT_ID, line);

	if (error != 0)
		return error;
	snprintf(name, sizeof(name), "%ld ", strtol(*line + strlen(MOUNT_ID), NULL, 10));
	free(*line);
	return sysfs_find_line(root, "proc/self/mountinfo", name, line);
}

int mount_entry_find(const char *root, int fd, struct mount_entry *entry)
{
	*entry = (struct mount_entry){.source = "", .options = ""};

	const int error = find_line(root, fd, &entry->line);

	if (error != 0)
		return error;

	/* The line ends with " - TYPE SOURCE OPTIONS". Spaces within a field are escaped. */
	char *rest = strstr(entry->line, " - ");

	if (rest == NULL)
		return ENOENT;
	rest += strlen(" - ");
	strsep(&rest, " ");

	const char *source = strsep(&rest, " ");

	if (rest == NULL)
		return ENOENT;
	entry->source = source;
	entry->options = rest;
	return 0;
}

static const char *next_option(const char *option)
{
	const char *comma = strchr(option, ',');

	return comma == NULL ? NULL : comma + 1;
}

bool mount_has_option(const struct mount_entry *entry, const char *option)
{
	for (const char *at = entry->options; at != NULL; at = next_option(at))
		if (strcspn(at, ",") == strlen(option) && strncmp(at, option, strlen(option)) == 0)
			return true;
	return false;
}

/* The kernel writes a space, a comma or a backslash as a backslash and three octal digits. */
static bool unescape_value(const char *text, char path[PATH_MAX])
{
	for (size_t length = 0; length < PATH_MAX; length++) {
		if (*text == ',' || *text == '\0') {
			path[length] = '\0';
			return true;
		}
		if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
			const char digits[] = {text[1], text[2], text[3], '\0'};

			path[length] = (char)strtol(digits, NULL, 8);
			text += 4;
		} else {
			path[length] = *text++;
		}
	}
	return false;
}

bool mount_path_option(const struct mount_entry *entry, const char *name, char path[PATH_MAX])
{
	for (const char *at = entry->options; at != NULL; at = next_option(at))
		if (strncmp(at, name, strlen(name)) == 0)
			return unescape_value(at + strlen(name), path);
	return false;
}
