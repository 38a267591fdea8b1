#include "tools/kvserver/etcd.h"

#include <inttypes.h>
#include <jansson.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"

#define KEY_PREFIX "/rpkv/groups/"
#define LARGEST_ANSWER (64 * KIB)
#define LARGEST_USER_FILE 4096
/* A call that is given up only costs another, so patience follows the time to fail over. */
#define SHORTEST_TIMEOUT_MS 500
#define LONGEST_TIMEOUT_MS 2000
#define HTTP_OK 200
#define HTTP_BAD_REQUEST 400
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define BASE64 sodium_base64_VARIANT_ORIGINAL

static size_t collect(char *bytes, size_t size, size_t count, void *answer)
{
	return buffer_length(answer) < LARGEST_ANSWER &&
	                       buffer_append(answer, bytes, size * count) == RPKV_OK
	               ? size * count
	               : 0;
}

static int fail_in_curl(const struct etcd *etcd, CURLcode result)
{
	const char *url = etcd->urls[etcd->current];
	const char *cause =
		etcd->curl_error[0] != '\0' ? etcd->curl_error : curl_easy_strerror(result);

	if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
	    result == CURLE_SSL_CACERT_BADFILE)
		return fail(RPKV_DENIED,
		            "cannot use TLS with etcd at %s (%s); check --etcd-ca, --etcd-cert and "
		            "--etcd-key",
		            url, cause);
	return fail(RPKV_IO, "cannot reach etcd at %s (%s); start it, or check --etcd", url, cause);
}

static int fail_in_etcd(const struct etcd *etcd, long code, const json_t *answer)
{
	const char *url = etcd->urls[etcd->current];
	const char *message = json_string_value(json_object_get(answer, "message"));

	if (message == NULL)
		return fail(RPKV_IO,
		            "%s does not answer as etcd 3.4 or later does (HTTP %ld); check --etcd",
		            url, code);
	/* etcd calls a missing or wrong user a bad request. */
	if (code == HTTP_BAD_REQUEST || code == HTTP_UNAUTHORIZED || code == HTTP_FORBIDDEN)
		return fail(
			RPKV_DENIED,
			"etcd at %s refuses this member (%s); give --etcd-user-file, for a user "
			"who may write " KEY_PREFIX,
			url, message);
	return fail(RPKV_IO, "etcd at %s failed (%s); see its health", url, message);
}

/* Takes the request, which may be NULL for lack of memory. */
static int post(struct etcd *etcd, const char *path, json_t *request, json_t **answer)
{
	char *body = json_dumps(request, JSON_COMPACT);
	struct buffer received = {0};
	char *url = NULL;
	long code = 0;

	json_decref(request);
	*answer = NULL;
	if (body == NULL || asprintf(&url, "%s%s", etcd->urls[etcd->current], path) < 0) {
		free(body);
		return fail_memory();
	}
	etcd->curl_error[0] = '\0';
	curl_easy_setopt(etcd->curl, CURLOPT_URL, url);
	curl_easy_setopt(etcd->curl, CURLOPT_POSTFIELDS, body);
	curl_easy_setopt(etcd->curl, CURLOPT_HTTPHEADER, etcd->token_header);
	curl_easy_setopt(etcd->curl, CURLOPT_WRITEDATA, &received);

	const CURLcode result = curl_easy_perform(etcd->curl);

	curl_easy_getinfo(etcd->curl, CURLINFO_RESPONSE_CODE, &code);
	if (result == CURLE_OK && buffer_length(&received) > 0)
		*answer = json_loadb((char *)buffer_data(&received), buffer_length(&received), 0,
		                     NULL);
	buffer_free(&received);
	free(url);
	free(body);
	if (result != CURLE_OK)
		return fail_in_curl(etcd, result);
	return code == HTTP_OK && json_is_object(json_object_get(*answer, "header"))
	               ? RPKV_OK
	               : fail_in_etcd(etcd, code, *answer);
}

static void forget_token(struct etcd *etcd)
{
	curl_slist_free_all(etcd->token_header);
	etcd->token_header = NULL;
}

static int fetch_token(struct etcd *etcd)
{
	json_t *answer = NULL;
	char *header = NULL;
	int status = post(etcd, "/v3/auth/authenticate",
	                  json_pack("{s:s, s:s}", "name", etcd->user, "password", etcd->password),
	                  &answer);
	const char *token = json_string_value(json_object_get(answer, "token"));

	if (status == RPKV_OK && (token == NULL || strpbrk(token, "\r\n") != NULL))
		status = fail_in_etcd(etcd, HTTP_OK, NULL);
	if (status == RPKV_OK && asprintf(&header, "Authorization: %s", token) >= 0) {
		etcd->token_header = curl_slist_append(NULL, header);
		free(header);
	}
	json_decref(answer);
	return status;
}

/* The gateway sends 64-bit numbers as strings, and leaves out those that are zero. */
static uint64_t number_in(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	uint64_t number = 0;

	return text != NULL && parse_count(text, &number) == RPKV_OK ? number : 0;
}

static void take_value(const json_t *range, rpkv_group_value *current)
{
	const json_t *pair = json_array_get(json_object_get(range, "kvs"), 0);
	const json_t *value = json_object_get(pair, "value");

	*current = (rpkv_group_value){.revision = number_in(pair, "mod_revision")};
	/* What does not fit is no group's value, and neither is the empty text. */
	if (json_is_string(value) &&
	    sodium_base642bin((uint8_t *)current->text, sizeof(current->text) - 1,
	                      json_string_value(value), json_string_length(value), NULL, NULL, NULL,
	                      BASE64) != 0)
		current->text[0] = '\0';
}

static json_t *swap_request(const struct etcd *etcd, const rpkv_group_value *wanted)
{
	char value[sodium_base64_ENCODED_LEN(sizeof(wanted->text), BASE64)];
	char revision[24];

	sodium_bin2base64(value, sizeof(value), (const uint8_t *)wanted->text, strlen(wanted->text),
	                  BASE64);
	snprintf(revision, sizeof(revision), "%" PRIu64, wanted->revision);
	/* The gateway ignores a field that it does not know, so a slip here would drop the
	 * condition. */
	return json_pack("{s:[{s:s, s:s, s:s, s:s}], s:[{s:{s:s, s:s}}], s:[{s:{s:s}}]}", "compare",
	                 "key", etcd->key, "target", "MOD", "result", "EQUAL", "mod_revision",
	                 revision, "success", "request_put", "key", etcd->key, "value", value,
	                 "failure", "request_range", "key", etcd->key);
}

static int exchange(struct etcd *etcd, const rpkv_group_value *wanted, rpkv_group_value *current)
{
	json_t *answer = NULL;
	int status = etcd->user != NULL && etcd->token_header == NULL ? fetch_token(etcd) : RPKV_OK;

	if (status == RPKV_OK && wanted == NULL)
		status = post(etcd, "/v3/kv/range", json_pack("{s:s}", "key", etcd->key), &answer);
	else if (status == RPKV_OK)
		status = post(etcd, "/v3/kv/txn", swap_request(etcd, wanted), &answer);

	const json_t *range = json_object_get(
		json_array_get(json_object_get(answer, "responses"), 0), "response_range");

	if (status == RPKV_OK && wanted == NULL) {
		take_value(answer, current);
	} else if (status == RPKV_OK && json_is_true(json_object_get(answer, "succeeded"))) {
		current->revision = number_in(json_object_get(answer, "header"), "revision");
	} else if (status == RPKV_OK) {
		take_value(range, current);
		status = range != NULL ? RPKV_CONFLICT : fail_in_etcd(etcd, HTTP_OK, NULL);
	}
	json_decref(answer);
	return status;
}

int etcd_arbitrate(void *context, const rpkv_group_value *wanted, rpkv_group_value *current)
{
	struct etcd *etcd = context;
	const bool had_token = etcd->token_header != NULL;
	int status = exchange(etcd, wanted, current);

	/* A token ends with time. A request that was refused for that has changed nothing. */
	if (status == RPKV_DENIED && had_token) {
		forget_token(etcd);
		status = exchange(etcd, wanted, current);
	}
	if (status == RPKV_OK || status == RPKV_CONFLICT)
		return status;
	/* The caller tries again, since only it can deal with a swap that may have happened. */
	etcd->current = (etcd->current + 1) % etcd->url_count;
	snprintf(current->text, sizeof(current->text), "%s", rpkv_errmsg());
	return status;
}

static int read_urls(struct etcd *etcd, const char *text)
{
	char *rest = etcd->url_text = strdup(text);

	if (rest == NULL)
		return fail_memory();
	for (char *url; (url = strsep(&rest, ",")) != NULL;) {
		if (etcd->url_count == MOST_ETCD_URLS || strchr(url, '@') != NULL ||
		    (strncmp(url, "http://", 7) != 0 && strncmp(url, "https://", 8) != 0))
			return fail(RPKV_INVALID,
			            "--etcd takes up to %d URLs without users, such as "
			            "http://127.0.0.1:2379, with commas between",
			            MOST_ETCD_URLS);
		if (url[strlen(url) - 1] == '/')
			url[strlen(url) - 1] = '\0';
		etcd->urls[etcd->url_count++] = url;
	}
	return RPKV_OK;
}

static int read_user(struct etcd *etcd, const char *path)
{
	FILE *file = fopen(path, "re");

	if (file == NULL)
		return fail_errno("cannot read %s", shown(path));
	etcd->user = calloc(LARGEST_USER_FILE, 1);

	char *colon = etcd->user != NULL && fgets(etcd->user, LARGEST_USER_FILE, file) != NULL
	                      ? strchr(etcd->user, ':')
	                      : NULL;

	fclose(file);
	if (colon == NULL)
		return fail(RPKV_INVALID, "%s must hold one line, USER:PASSWORD", shown(path));
	colon[strcspn(colon, "\r\n")] = '\0';
	*colon = '\0';
	etcd->password = colon + 1;
	return RPKV_OK;
}

int etcd_open(struct etcd *etcd, const struct etcd_options *options, const char *group,
              uint32_t failover_after_ms)
{
	const long timeout_ms =
		(long)min_u64(max_u64(failover_after_ms, SHORTEST_TIMEOUT_MS), LONGEST_TIMEOUT_MS);
	char key[sizeof(KEY_PREFIX) + RPKV_MAX_NAME];
	int status = read_urls(etcd, options->urls);

	if (status == RPKV_OK && options->user_file != NULL)
		status = read_user(etcd, options->user_file);
	if (status != RPKV_OK)
		return status;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
	    (etcd->curl = curl_easy_init()) == NULL)
		return fail(RPKV_IO, "cannot start libcurl; check its installation");
	snprintf(key, sizeof(key), KEY_PREFIX "%s", group != NULL ? group : "");
	sodium_bin2base64(etcd->key, sizeof(etcd->key), (uint8_t *)key, strlen(key), BASE64);
	curl_easy_setopt(etcd->curl, CURLOPT_NOSIGNAL, 1L);
	/* A proxy from the environment is meant for the web, and would be one more thing to fail.
	 */
	curl_easy_setopt(etcd->curl, CURLOPT_PROXY, "");
	curl_easy_setopt(etcd->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(etcd->curl, CURLOPT_TIMEOUT_MS, timeout_ms);
	curl_easy_setopt(etcd->curl, CURLOPT_ERRORBUFFER, etcd->curl_error);
	curl_easy_setopt(etcd->curl, CURLOPT_WRITEFUNCTION, collect);
	if (options->ca_file != NULL) {
		curl_easy_setopt(etcd->curl, CURLOPT_CAINFO, options->ca_file);
		curl_easy_setopt(etcd->curl, CURLOPT_CAPATH, NULL);
	}
	curl_easy_setopt(etcd->curl, CURLOPT_SSLCERT, options->cert_file);
	curl_easy_setopt(etcd->curl, CURLOPT_SSLKEY, options->key_file);
	return RPKV_OK;
}

void etcd_close(struct etcd *etcd)
{
	forget_token(etcd);
	if (etcd->curl != NULL) {
		curl_easy_cleanup(etcd->curl);
		curl_global_cleanup();
	}
	if (etcd->user != NULL)
		sodium_memzero(etcd->user, LARGEST_USER_FILE);
	free(etcd->user);
	free(etcd->url_text);
}
