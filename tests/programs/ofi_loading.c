/*
 * ofi_loading TCP_ADDRESS OFI_ADDRESS: checks that only the second brings libfabric in, and that it
 * leaves the signal handlers and the environment as they were.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rpkv.h"

static void require(bool condition, const char *complaint)
{
	if (condition)
		return;
	fprintf(stderr, "ofi_loading: %s\n", complaint);
	exit(EXIT_FAILURE);
}

static void handle(int number)
{
	(void)number;
}

static bool loads_libfabric(const char *address)
{
	rpkv *db = NULL;
	const int status = rpkv_open(address, NULL, &db);

	require(status == RPKV_OK, rpkv_errmsg());
	rpkv_close(db);
	return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL;
}

int main(int argc, char **argv)
{
	struct sigaction before[NSIG] = {0};

	require(argc == 3, "usage: ofi_loading TCP_ADDRESS OFI_ADDRESS");
	signal(SIGTERM, handle);
	signal(SIGINT, SIG_IGN);
	/* This makes libpsm2 take signals too, which no setting of ours prevents. */
	setenv("HFI_BACKTRACE", "1", 1);
	setenv("FI_MR_CACHE_MAX_COUNT", "77", 1);
	unsetenv("IPATH_NO_BACKTRACE");
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);

	require(!loads_libfabric(argv[1]), "tcp:// loaded libfabric");
	require(loads_libfabric(argv[2]), "ofi:// did not load libfabric");

	for (int number = 1; number < NSIG; number++) {
		struct sigaction now = {0};

		sigaction(number, NULL, &now);
		require(now.sa_handler == before[number].sa_handler, strsignal(number));
	}

	const char *limit = getenv("FI_MR_CACHE_MAX_COUNT");

	require(limit != NULL && strcmp(limit, "77") == 0 && getenv("IPATH_NO_BACKTRACE") == NULL,
	        "the environment has changed");
	return EXIT_SUCCESS;
}
