/* Making a pool. */
#include "tools/kvcli/commands.h"

int command_create(const struct invocation *call)
{
	return rpkv_create(call->address, &call->store);
}
