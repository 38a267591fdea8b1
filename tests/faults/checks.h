/* cmocka, for files that also include rpkv's own `fail`. */
#ifndef TESTS_FAULTS_CHECKS_H
#define TESTS_FAULTS_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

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

static inline void expect_kept_key(const char *path)
{
	rpkv *db = NULL;
	const void *value;
	size_t length;

	expect_ok(rpkv_open(path, NULL, &db));
	expect_ok(rpkv_get(db, "kept", 4, &value, &length));
	assert_int_equal(length, 5);
	assert_memory_equal(value, "value", 5);
	rpkv_close(db);
}

/* `cause` is an errno value. */
static inline void expect_cause(int cause)
{
	if (strstr(rpkv_errmsg(), strerror(cause)) == NULL)
		fail_msg("the cause is missing from: %s", rpkv_errmsg());
}

#endif
