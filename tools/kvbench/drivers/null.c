/* A store that does nothing, to measure the load generator alone. */
#include "tools/kvbench/drivers/grouping.h"

static int open_nothing(const char *place, const struct store_settings *settings, void **store)
{
	(void)place;
	(void)settings;
	*store = NULL;
	return RPKV_OK;
}

static int write_nothing(void *store, const struct pair *pairs, size_t count)
{
	(void)store;
	(void)pairs;
	(void)count;
	return RPKV_OK;
}

static const struct grouping_store nothing = {.open = open_nothing, .write = write_nothing};

static int open_null(const struct store_settings *settings, bool create, void **handle)
{
	(void)create;
	return grouping_open(&nothing, settings, handle);
}

const struct driver driver_null = GROUPING_DRIVER(open_null);
