/* Finding the way through sysfs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/kvcli/doctor/doctor.h"

char *doctor_join(const char *folder, const char *name, char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		path[0] = '\0';
	return path;
}

char *doctor_read_link(const char *link, char name[PATH_MAX])
{
	const ssize_t length = readlink(link, name, PATH_MAX - 1);

	name[length > 0 ? length : 0] = '\0';

	char *slash = strrchr(name, '/');

	return slash != NULL ? slash + 1 : name;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

struct folder_list folder_list(const char *folder)
{
	struct dirent **entries = NULL;
	const int count = scandir(folder, &entries, is_visible, versionsort);

	return (struct folder_list){entries, count > 0 ? (size_t)count : 0};
}

void folder_list_free(struct folder_list list)
{
	for (size_t i = 0; i < list.count; i++)
		free(list.entries[i]);
	free(list.entries);
}
