#include "kv/machine/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

int sysfs_find_line(const char *folder, const char *name, const char *prefix, char **line)
{
	char path[PATH_MAX];

	*line = NULL;
	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX)
		return ENAMETOOLONG;

	FILE *file = fopen(path, "re");

	if (file == NULL)
		return errno;

	size_t capacity = 0;
	ssize_t length;

	errno = 0;
	do
		length = getline(line, &capacity, file);
	while (length >= 0 && strncmp(*line, prefix, strlen(prefix)) != 0);

	const int error = length >= 0 ? 0 : errno == ENOMEM ? ENOMEM : ferror(file) ? EIO : ENOENT;

	fclose(file);
	if (error == 0) {
		(*line)[strcspn(*line, "\n")] = '\0';
	} else {
		free(*line);
		*line = NULL;
	}
	return error;
}
