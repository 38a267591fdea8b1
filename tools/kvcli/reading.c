#include "tools/kvcli/reading.h"

#include <fcntl.h>
#include <unistd.h>

#include "kv/base/parse.h"

/* Taking a writer's name is a write. */
static bool could_be_read_only(const char *address, const rpkv_options *options)
{
	struct address parsed;

	return options->writer_name == NULL && parse_address(address, &parsed) == RPKV_OK &&
	       parsed.scheme == SCHEME_PATH;
}

static bool may_write(const char *path)
{
	return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

int open_to_read(const char *address, const rpkv_options *options, rpkv **db)
{
	rpkv_options chosen = *options;

	chosen.read_only |= could_be_read_only(address, options) && !may_write(address);

	const int status = rpkv_open(address, &chosen, db);

	/* A group's pool opens in no other way. */
	if (status != RPKV_READ_ONLY || chosen.read_only || !could_be_read_only(address, options))
		return status;
	chosen.read_only = true;
	return rpkv_open(address, &chosen, db);
}

int open_to_read_whole(const char *address, const rpkv_options *options, rpkv **db)
{
	rpkv_options reading = *options;
	rpkv_store_stats stats;

	if (options->read_only || !could_be_read_only(address, options))
		return rpkv_open(address, options, db);
	reading.read_only = true;

	const int status = rpkv_open(address, &reading, db);

	if (status != RPKV_OK || !may_write(address) ||
	    (rpkv_stats(*db, &stats, sizeof(stats)) == RPKV_OK && !stats.left_open))
		return status;
	rpkv_close(*db);
	return open_to_read(address, options, db);
}
