#include "server/redis/lua/cache.h"

#include <stdlib.h>

/* It has a struct entry too. */
#define entry hash_table_entry
#include <search.h>
#undef entry

#include "server/redis/lua/library.h"

#define MOST_SCRIPTS 4096
#define MOST_BYTES (8 * MIB)

struct cached_script {
	struct digest digest; /* first, so that a digest can stand for a script */
	size_t length;
	uint8_t text[];
};

struct digest digest_of(struct word text)
{
	struct digest digest;

	lua_library.sha1_as_text(text.bytes, text.length, digest.text);
	return digest;
}

struct digest digest_named(struct word name)
{
	struct digest digest = {{0}};

	for (size_t i = 0; name.length == DIGEST_DIGITS && i < DIGEST_DIGITS; i++)
		digest.text[i] =
			(char)(name.bytes[i] >= 'A' ? name.bytes[i] | 0x20 : name.bytes[i]);
	return digest;
}

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, DIGEST_DIGITS);
}

void script_cache_free(struct script_cache *cache)
{
	tdestroy(cache->tree, free);
	cache->tree = NULL;
	cache->bytes = 0;
	atomic_store(&cache->count, 0);
	atomic_fetch_add(&cache->generation, 1);
}

void script_cache_empty(struct script_cache *cache)
{
	lock_acquire(&cache->lock);
	script_cache_free(cache);
	lock_release(&cache->lock);
}

static int add_new(struct script_cache *cache, const struct digest *digest, struct word text)
{
	struct cached_script *script = malloc(sizeof(*script) + text.length);

	if (script == NULL)
		return fail_memory();
	script->digest = *digest;
	script->length = text.length;
	copy_bytes(script->text, text.bytes, text.length);
	if (atomic_load(&cache->count) == MOST_SCRIPTS || cache->bytes + text.length > MOST_BYTES)
		script_cache_free(cache);
	if (tsearch(script, &cache->tree, compare) == NULL) {
		free(script);
		return fail_memory();
	}
	cache->bytes += text.length;
	atomic_fetch_add(&cache->count, 1);
	return RPKV_OK;
}

int script_cache_add(struct script_cache *cache, const struct digest *digest, struct word text)
{
	lock_acquire(&cache->lock);

	const int status = tfind(digest, &cache->tree, compare) != NULL
	                           ? RPKV_OK
	                           : add_new(cache, digest, text);

	lock_release(&cache->lock);
	return status;
}

int script_cache_find(struct script_cache *cache, const struct digest *digest, struct buffer *copy)
{
	lock_acquire(&cache->lock);

	struct cached_script *const *found = tfind(digest, &cache->tree, compare);
	const int status = found == NULL  ? RPKV_NOT_FOUND
	                   : copy == NULL ? RPKV_OK
	                                  : buffer_append(copy, (*found)->text, (*found)->length);

	lock_release(&cache->lock);
	return status;
}
