/* The texts of the scripts that clients have sent, by their digests. Any thread may use it. */
#ifndef SERVER_REDIS_LUA_CACHE_H
#define SERVER_REDIS_LUA_CACHE_H

#include "server/redis/base/service.h"

/* SHA-1, in lower case. */
struct digest {
	char text[DIGEST_DIGITS + 1];
};

/* The libraries must be loaded. */
struct digest digest_of(struct word text);

/* A word that is no digest gives one that no script has. */
struct digest digest_named(struct word name);

/* A cache that is full is emptied first. Clients then send their scripts again. */
int script_cache_add(struct script_cache *cache, const struct digest *digest, struct word text);

/* Appends the text to `copy`, unless that is NULL. RPKV_NOT_FOUND. */
int script_cache_find(struct script_cache *cache, const struct digest *digest, struct buffer *copy);

void script_cache_empty(struct script_cache *cache);

/* The same, when no other thread is left. */
void script_cache_free(struct script_cache *cache);

#endif
