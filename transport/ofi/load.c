/* Loading libfabric without letting it, or the libraries that it brings, change the program. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/descriptor.h"
#include "kv/base/on_demand.h"
#include "transport/channel/device_search.h"
#include "transport/failure.h"
#include "transport/ofi/library.h"

#define LIBRARY_NAME "libfabric.so.1"

struct libfabric libfabric;

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static struct failure load_failure;

/* These have no other switch than the environment, which they read once as they start. */
static const struct setting {
	const char *name;
	const char *value;
} settings[] = {
	{"IPATH_NO_BACKTRACE", "1"}, /* libinfinipath would take SIGTERM, SIGSEGV and four more */
	/* The cache would keep closed registrations pinned, and make read-only ones writable. */
	{"FI_MR_CACHE_MAX_COUNT", "0"},
};

static int start_library(void)
{
	void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
	struct fi_info *providers = NULL;

	if (library == NULL || !find_function(library, "fi_getinfo", &libfabric.getinfo) ||
	    !find_function(library, "fi_dupinfo", &libfabric.dupinfo) ||
	    !find_function(library, "fi_freeinfo", &libfabric.freeinfo) ||
	    !find_function(library, "fi_fabric", &libfabric.fabric) ||
	    !find_function(library, "fi_strerror", &libfabric.strerror))
		return fail(RPKV_UNSUPPORTED,
		            "ofi:// cannot load libfabric (%s); "
		            "install libfabric1, or use rdma:// or tcp://",
		            dlerror());
	/* The first query starts the providers, and verbs opens every device. */
	devices_note_opened();
	if (libfabric.getinfo(API_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers) == 0)
		libfabric.freeinfo(providers);
	return RPKV_OK;
}

static int start_with_settings(void)
{
	char *before[COUNT_OF(settings)] = {0};
	size_t changed = 0;

	for (; changed < COUNT_OF(settings); changed++) {
		const char *value = getenv(settings[changed].name);

		if (value != NULL && (before[changed] = strdup(value)) == NULL)
			break;
		if (setenv(settings[changed].name, settings[changed].value, 1) != 0) {
			free(before[changed]);
			break;
		}
	}

	const int status = changed == COUNT_OF(settings) ? start_library() : fail_memory();

	for (size_t i = 0; i < changed; i++) {
		if (before[i] != NULL)
			setenv(settings[i].name, before[i], 1);
		else
			unsetenv(settings[i].name);
		free(before[i]);
	}
	return status;
}

static void load(void)
{
	struct sigaction before[NSIG] = {0};

	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);

	standard_descriptors_guard();

	const int status = start_with_settings();

	standard_descriptors_unguard();
	if (status != RPKV_OK)
		failure_keep(&load_failure, status);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction now;

		if (sigaction(number, NULL, &now) == 0 &&
		    now.sa_handler != before[number].sa_handler)
			sigaction(number, &before[number], NULL);
	}
}

int libfabric_load(void)
{
	pthread_once(&loaded, load);
	return failure_report(&load_failure);
}

const char *libfabric_reason(ssize_t result)
{
	return libfabric.strerror(abs((int)result));
}
