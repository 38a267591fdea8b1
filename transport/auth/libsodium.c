#include "transport/auth/libsodium.h"

#include <sodium.h>

#include "kv/base/fork.h"

bool libsodium_start(void)
{
	/* Each call takes a global lock. */
	forks_hold();

	const int result = sodium_init();

	forks_resume();
	return result >= 0;
}
