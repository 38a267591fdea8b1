/* cmocka, for files that also include rpkv's own `fail`. */
#ifndef TESTS_FAULTS_CHECKS_H
#define TESTS_FAULTS_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef fail
#include <cmocka.h>

#include "rpkv.h"

static inline void expect_status_at(int status, int expected, const char *file, int line)
{
	if (status == expected)
		return;
	print_error("expected \"%s\", got \"%s\": %s\n", rpkv_strerror(expected),
	            rpkv_strerror(status), rpkv_errmsg());
	_fail(file, line);
}

#define expect_status(call, expected) expect_status_at(call, expected, __FILE__, __LINE__)
#define expect_ok(call) expect_status(call, RPKV_OK)

#endif
