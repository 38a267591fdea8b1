#include "kv/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

char *sysfs_read(const char *folder, const char *name, char text[SYSFS_TEXT_BYTES])
{
	char path[PATH_MAX];

	text[0] = '\0';
	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX)
		return text;

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return text;

	const ssize_t length = read(fd, text, SYSFS_TEXT_BYTES - 1);

	close(fd);
	if (length > 0)
		text[text[length - 1] == '\n' ? length - 1 : length] = '\0';
	return text;
}
