/* A Redis's address as its own tools take it: redis://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]. */
#ifndef TOOLS_KVCLI_REDIS_URL_H
#define TOOLS_KVCLI_REDIS_URL_H

#include "kv/base/buffer.h"
#include "kv/base/parse.h"

struct redis_url {
	struct address address;
	char name[ADDRESS_TEXT_BYTES]; /* for messages: without the user and the password */
	struct buffer user;
	struct buffer password;
	uint64_t database;
};

/* Also true for the related schemes that redis_url_parse refuses, as they too hold passwords. */
bool is_redis_url(const char *text);

/* For a failure whose message may quote a word with such a URL in it. Returns `status`. */
int redis_url_hide_in_failure(int status);

/*
 * Without a password in `text`, it takes $REDISCLI_AUTH. No message quotes `text`, and the login in
 * it is overwritten, so that ps stops showing it. Free `url` even after a failure.
 */
int redis_url_parse(char *text, struct redis_url *url);

void redis_url_free(struct redis_url *url);

#endif
