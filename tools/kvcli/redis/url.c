#include "tools/kvcli/redis/url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"

#define SCHEME "redis://"
#define URL_FORM SCHEME "[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]"

static bool begins_with(const char *text, const char *start)
{
	return strncasecmp(text, start, strlen(start)) == 0;
}

bool is_redis_url(const char *text)
{
	return (begins_with(text, "redis") || begins_with(text, "valkey")) &&
	       begins_with_scheme(text);
}

/* Up to the last quote, since a password may hold one too. */
int redis_url_hide_in_failure(int status)
{
	char message[ERROR_TEXT_BYTES];

	snprintf(message, sizeof(message), "%s", rpkv_errmsg());
	for (const char *at = message; *at != '\0'; at++)
		if (is_redis_url(at)) {
			const char *quote = strrchr(at, '\'');

			return fail(status, "%.*s" SCHEME "...%s", (int)(at - message), message,
			            quote != NULL ? quote : "");
		}
	return status;
}

static int percent_decode(const char *text, const char *end, struct buffer *bytes)
{
	int status = RPKV_OK;

	for (; text < end && status == RPKV_OK; text++) {
		uint8_t byte = (uint8_t)*text;

		if (byte == '%') {
			if (end - text < 3 || !isxdigit((unsigned char)text[1]) ||
			    !isxdigit((unsigned char)text[2]))
				return fail(RPKV_INVALID,
				            "the URL's user or password has a %% without two hex "
				            "digits; write %% itself as %%25");
			byte = (uint8_t)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
			text += 2;
		}
		status = buffer_append(bytes, &byte, 1);
	}
	return status;
}

/* As for redis-cli, a lone word is the password. */
static int parse_login(const char *login, const char *end, struct redis_url *url)
{
	const char *colon = memchr(login, ':', (size_t)(end - login));
	const int status = colon == NULL ? RPKV_OK : percent_decode(login, colon, &url->user);

	if (status != RPKV_OK)
		return status;
	return percent_decode(colon == NULL ? login : colon + 1, end, &url->password);
}

static int parse_place(const char *place, struct redis_url *url)
{
	const char *path = strchrnul(place, '/');
	const int length =
		snprintf(url->name, sizeof(url->name), SCHEME "%.*s", (int)(path - place), place);

	if ((size_t)length >= sizeof(url->name) ||
	    parse_address(url->name, &url->address) != RPKV_OK)
		return fail(RPKV_INVALID, "the URL has no valid host and port; write " URL_FORM
		                          ", with IPv6 in brackets");
	if (*path != '\0' && path[1] != '\0' && parse_count(path + 1, &url->database) != RPKV_OK)
		return fail(RPKV_INVALID,
		            "only a database's number may follow the URL's host; write " URL_FORM);
	format_address(&url->address, url->name);
	return RPKV_OK;
}

int redis_url_parse(char *text, struct redis_url *url)
{
	*url = (struct redis_url){0};
	if (begins_with(text, "rediss://") || begins_with(text, "valkeys://"))
		return fail(RPKV_INVALID,
		            "load does not speak TLS, so it cannot read rediss://; give redis:// "
		            "with a plain port of that Redis, or of a tunnel such as stunnel");
	if (!begins_with(text, SCHEME))
		return fail(RPKV_INVALID, "load does not take that scheme; write " URL_FORM);

	char *rest = text + strlen(SCHEME);
	/* The last one, so that no part of a password with a bare @ or / is taken for the host. */
	char *at = strrchr(rest, '@');
	const char *from_environment = getenv("REDISCLI_AUTH");
	int status = parse_place(at == NULL ? rest : at + 1, url);

	if (status == RPKV_OK && at != NULL) {
		status = parse_login(rest, at, url);
		memset(rest, '*', (size_t)(at - rest));
	}
	if (status == RPKV_OK && buffer_length(&url->password) == 0 && from_environment != NULL)
		status = buffer_append(&url->password, from_environment, strlen(from_environment));
	return status;
}

void redis_url_free(struct redis_url *url)
{
	buffer_free(&url->user);
	buffer_free(&url->password);
}
