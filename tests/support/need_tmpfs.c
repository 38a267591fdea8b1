#include "tests/support/need_tmpfs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

void need_tmpfs(struct scratch *scratch)
{
	if (!scratch_has_tmpfs()) {
		print_message("# /dev/shm is not tmpfs, or has no room for a pool\n");
		skip();
	}
	assert_true(scratch_on_tmpfs(scratch));
}
