/* Finding libfabric without loading it, which is slow and would take the program's signals. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/kvcli/doctor/doctor.h"

#define LIBRARY_NAME "libfabric.so.1"

static bool report_if_present(const struct doctor *doctor, const char *path)
{
	if (access(path[0] == '/' ? joined(doctor->root, path + 1) : path, R_OK) != 0)
		return false;
	doctor_ok(doctor, "%s, for ofi://", path);
	return true;
}

/* LD_LIBRARY_PATH, the program's run path and the system's own folders. */
static bool search_loader_folders(const struct doctor *doctor)
{
	void *program = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo needed;
	Dl_serinfo *search = NULL;
	bool found = false;

	if (program == NULL)
		return false;
	if (dlinfo(program, RTLD_DI_SERINFOSIZE, &needed) == 0)
		search = malloc(needed.dls_size);
	if (search != NULL && dlinfo(program, RTLD_DI_SERINFOSIZE, search) == 0 &&
	    dlinfo(program, RTLD_DI_SERINFO, search) == 0)
		for (unsigned i = 0; i < search->dls_cnt && !found; i++)
			found = report_if_present(
				doctor, joined(search->dls_serpath[i].dls_name, LIBRARY_NAME));
	free(search);
	dlclose(program);
	return found;
}

/* Whatever its format, the cache holds each library's path as a C string. */
static bool search_loader_cache(const struct doctor *doctor)
{
	FILE *cache = fopen(joined(doctor->root, "etc/ld.so.cache"), "re");
	char *text = NULL;
	size_t capacity = 0;
	bool found = false;

	if (cache == NULL)
		return false;
	while (!found && getdelim(&text, &capacity, '\0', cache) > 0)
		found = text[0] == '/' && strcmp(strrchr(text, '/') + 1, LIBRARY_NAME) == 0 &&
		        report_if_present(doctor, text);
	free(text);
	fclose(cache);
	return found;
}

void doctor_libfabric(const struct doctor *doctor)
{
	doctor_heading(doctor, "libfabric");
	if (search_loader_folders(doctor) || search_loader_cache(doctor))
		return;
	doctor_lack(doctor, "no " LIBRARY_NAME ", so no ofi://; the other transports need none");
	doctor_remedy(doctor, "install libfabric1");
}
