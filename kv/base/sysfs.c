#include "kv/base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kv/base/buffer.h"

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

/* Not getline, whose allocations the fault tests can neither fail nor count. */
static int read_line(FILE *file, struct buffer *line)
{
	buffer_clear(line);
	for (;;) {
		char *room = (char *)buffer_reserve(line, SYSFS_TEXT_BYTES);

		if (room == NULL)
			return ENOMEM;
		if (fgets(room, SYSFS_TEXT_BYTES, file) == NULL) {
			*room = '\0';
			if (ferror(file))
				return errno == ENOMEM ? ENOMEM : EIO;
			return buffer_length(line) > 0 ? 0 : ENOENT;
		}

		const size_t length = strcspn(room, "\n");

		buffer_commit(line, length);
		if (room[length] == '\n') {
			room[length] = '\0';
			return 0;
		}
	}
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

	struct buffer text = {0};
	int error;

	do
		error = read_line(file, &text);
	while (error == 0 && strncmp((char *)text.memory, prefix, strlen(prefix)) != 0);
	fclose(file);
	if (error == 0)
		*line = (char *)text.memory;
	else
		buffer_free(&text);
	return error;
}
