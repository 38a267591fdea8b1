#include "tools/common/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"

const char *store_address(const char *given)
{
	const char *from_environment = getenv("RPKV_STORE");

	if (given != NULL)
		return given;
	return from_environment != NULL && *from_environment != '\0' ? from_environment
	                                                             : "rpkv.pool";
}

bool store_is_missing(const char *address)
{
	struct address parsed;

	return parse_address(address, &parsed) == RPKV_OK && parsed.scheme == SCHEME_PATH &&
	       access(address, F_OK) != 0 && errno == ENOENT;
}

int store_open_or_create(const char *address, const rpkv_options *options, rpkv **db)
{
	const uint64_t size = options->pool_size != 0 ? options->pool_size : RPKV_DEFAULT_POOL_SIZE;
	rpkv_options creating = *options;

	creating.create = !options->read_only && store_is_missing(address);

	const int status = rpkv_open(address, &creating, db);

	if (creating.create && access(address, F_OK) == 0)
		program_say("created the pool '%s' (%" PRIu64 " MiB), because there was none",
		            shown(address), size / MIB);
	return status;
}
