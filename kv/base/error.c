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

static const char *remedy_for_lack(int cause)
{
	if (cause == ENOMEM)
		return "; memory or address space is short, so free some, or raise ulimit -v and "
		       "-d";
	if (cause == EMFILE || cause == ENFILE)
		return "; close some files, or raise the limit on descriptors (ulimit -n)";
	return NULL;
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
	          remedy_for_lack(cause) != NULL ? remedy_for_lack(cause) : text + length);
	errno = cause;
	return cause == EACCES || cause == EPERM ? RPKV_DENIED : RPKV_IO;
}

void error_set_unwritable(int cause)
{
	char scratch[128];

	if (cause == POOL_WAS_REMOVED || cause == POOL_WAS_REPLACED)
		error_set(
			"the pool's file was %s while it was served; save what the server has with "
			"kvcli copy if you need it, then restart the server",
			cause == POOL_WAS_REMOVED ? "removed" : "replaced");
	else if (cause == POOL_WAS_CUT_SHORT)
		error_set(
			"the pool's file was cut short while it was served; stop the server, then "
			"restore a backup or use kvcli copy --salvage");
	else if (cause == GROUP_LACKS_COPIES)
		error_set("the group has fewer members in sync than its --min-copies; start one, "
		          "and see kvcli group");
	else if (cause == POOL_WAS_OPENED_TO_READ)
		error_set("the store was opened read-only; open it without that option to write");
	else
		error_set("cannot write the pool: %s; mend the medium, then open it again",
		          strerror_r(cause, scratch, sizeof(scratch)));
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
		[RPKV_HISTORY_LOST] = "the changes after that position are no longer kept",
	};

	return status >= RPKV_OK && status <= RPKV_HISTORY_LOST ? texts[status] : "no such status";
}

const char *rpkv_version(void)
{
	return RPKV_VERSION;
}
