#include "kv/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kv/base/text.h"

static _Thread_local char formatted[ERROR_TEXT_BYTES];
static _Thread_local const char *current = "";

void error_set(const char *format, ...)
{
	char text[ERROR_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	current = escape_line(text, formatted, sizeof(formatted));
}

int error_set_errno(const char *format, ...)
{
	const int cause = errno;
	char text[ERROR_TEXT_BYTES];
	char scratch[128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	const char *remedy = strchr(format, ';') != NULL ? strrchr(text, ';') : NULL;
	const size_t length = remedy != NULL ? (size_t)(remedy - text) : strlen(text);

	error_set("%.*s: %s%s", (int)length, text, strerror_r(cause, scratch, sizeof(scratch)),
	          text + length);
	errno = cause;
	return cause == EACCES || cause == EPERM ? RPKV_DENIED : RPKV_IO;
}

void error_set_static(const char *text)
{
	current = text;
}

const char *rpkv_errmsg(void)
{
	return current;
}

const char *rpkv_strerror(int status)
{
	static const char *const texts[] = {
		[RPKV_OK] = "success",
		[RPKV_NOT_FOUND] = "key not found",
		[RPKV_CONFLICT] = "condition not met",
		[RPKV_FULL] = "pool is full",
		[RPKV_CORRUPT] = "damaged data",
		[RPKV_INVALID] = "invalid argument",
		[RPKV_BUSY] = "in use",
		[RPKV_AGAIN] = "queue is full",
		[RPKV_TIMEOUT] = "timed out",
		[RPKV_DENIED] = "access denied",
		[RPKV_UNSUPPORTED] = "not supported",
		[RPKV_READ_ONLY] = "store is read-only",
		[RPKV_FENCED] = "fenced by a later writer",
		[RPKV_WRONG_STORE] = "address leads to another pool",
		[RPKV_IO] = "system error",
		[RPKV_UNKNOWN] = "the write may or may not have happened",
	};

	return status >= RPKV_OK && status <= RPKV_UNKNOWN ? texts[status] : "no such status";
}

const char *rpkv_version(void)
{
	return RPKV_VERSION;
}
