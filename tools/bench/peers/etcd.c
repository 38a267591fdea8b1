/* etcd:HOST:PORT, through its JSON gateway on one kept connection. It only puts, one at a time. */
#include <curl/curl.h>
#include <sodium.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/bench/peers/peers.h"

#define BASE64 sodium_base64_VARIANT_ORIGINAL
#define LONGEST_FIELD 1024

/* curl gives it bytes that it may change. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static size_t ignore(char *bytes, size_t size, size_t count, void *context)
{
	(void)bytes, (void)context;
	return size * count;
}

static int open_client(const struct store_settings *settings, bool create, void **handle)
{
	CURL *curl = settings->depth == 1 ? curl_easy_init() : NULL;
	char url[320];

	(void)create;
	if (curl == NULL)
		return fail(RPKV_UNSUPPORTED, "etcd's driver needs libcurl, and a depth of 1");
	snprintf(url, sizeof(url), "http://%s/v3/kv/put", settings->address + strlen("etcd:"));
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ignore);
	*handle = curl;
	return RPKV_OK;
}

static void close_client(void *handle)
{
	curl_easy_cleanup(handle);
}

static int describe(void *handle, struct store_description *description)
{
	(void)handle;
	*description =
		(struct store_description){"as-configured", "as-configured", LONGEST_FIELD, 0};
	return RPKV_OK;
}

static int read_record(void *handle, const void *key, size_t key_len, const void **value,
                       size_t *value_len)
{
	(void)handle, (void)key, (void)key_len;
	*value = NULL;
	*value_len = 0;
	return fail(RPKV_UNSUPPORTED, "etcd's driver only puts; choose another workload");
}

static int write_record(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len)
{
	char fields[2][sodium_base64_ENCODED_LEN(LONGEST_FIELD, BASE64)];
	char body[sizeof(fields) + 32];

	if (max_u64(key_len, value_len) > LONGEST_FIELD)
		return fail(RPKV_INVALID,
		            "etcd's driver takes up to 1 KiB; choose smaller records");
	snprintf(body, sizeof(body), "{\"key\":\"%s\",\"value\":\"%s\"}",
	         sodium_bin2base64(fields[0], sizeof(fields[0]), key, key_len, BASE64),
	         sodium_bin2base64(fields[1], sizeof(fields[1]), value, value_len, BASE64));
	curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body);

	const CURLcode result = curl_easy_perform(handle);

	return result == CURLE_OK
	               ? RPKV_OK
	               : fail(RPKV_IO, "etcd: %s; see its log", curl_easy_strerror(result));
}

const struct driver driver_etcd = {
	.open = open_client,
	.close = close_client,
	.describe = describe,
	.read = read_record,
	.write = write_record,
	.finish = driver_finish_nothing,
	.count_paths = driver_count_no_paths,
};
