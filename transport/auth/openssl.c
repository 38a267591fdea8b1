#include "transport/auth/openssl.h"

#include <pthread.h>

#include "kv/base/error.h"
#include "kv/base/on_demand.h"

struct openssl openssl;
static bool is_loaded;

static void load(void)
{
	void *library = dlopen("libssl.so.3", RTLD_NOW);

	is_loaded = library != NULL;
#define FIND(name) is_loaded = is_loaded && find_function(library, #name, &openssl.call_##name);
	OPENSSL_FUNCTIONS(FIND)
#undef FIND
}

int openssl_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return is_loaded ? RPKV_OK : fail(RPKV_UNSUPPORTED, "TLS needs OpenSSL 3; install libssl3");
}

const char *openssl_reason(void)
{
	const unsigned long error = ERR_peek_error();
	const char *reason = ERR_SYSTEM_ERROR(error) ? strerrordesc_np(ERR_GET_REASON(error))
	                                             : ERR_reason_error_string(error);

	return reason != NULL ? reason : "OpenSSL gives no reason";
}
