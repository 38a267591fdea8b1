/* One error convention: return a status, and leave its cause and remedy for rpkv_errmsg(). */
#ifndef KV_BASE_ERROR_H
#define KV_BASE_ERROR_H

#include <errno.h>

#include "kv/base/rpkv_base.h"

#define ERROR_TEXT_BYTES 768

/* The text is escaped to one line. The arguments may include rpkv_errmsg(), to add context. */
__attribute__((format(printf, 1, 2), cold)) void error_set(const char *format, ...);

/*
 * Adds ": " and errno's text, in front of the remedy if the format ends in "; remedy". Returns
 * RPKV_DENIED for a lack of permission, else RPKV_IO. A lack of memory or descriptors gets its own
 * remedy.
 */
__attribute__((format(printf, 1, 2), cold)) int error_set_errno(const char *format, ...);

/* Why a store takes no more writes travels as an errno value. These stand for causes of our own. */
#define POOL_WAS_REMOVED ENOENT
#define POOL_WAS_REPLACED ESTALE
#define POOL_WAS_CUT_SHORT ENODATA
#define POOL_WAS_OPENED_TO_READ EISNAM
#define GROUP_LACKS_COPIES ENAVAIL

/* Says what that cause means, and what to do. */
__attribute__((cold)) void error_set_unwritable(int cause);

/* For outcomes on the fast path, such as a missing key: `text` is static and is not copied. */
void error_set_static(const char *text);

/* Macros, so that compilers and analysers see that the result is never RPKV_OK. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_errno(...) (error_set_errno(__VA_ARGS__) == RPKV_DENIED ? RPKV_DENIED : RPKV_IO)
#define fail_reader()                                                                              \
	fail(RPKV_DENIED, "this client's secret may only read; give it one that may write")
#define fail_memory() fail(RPKV_IO, "out of memory; free some, or raise the process's limit")

#endif
