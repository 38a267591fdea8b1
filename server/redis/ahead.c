#include "server/redis/ahead.h"

#define KEYS_AHEAD 32

static size_t peek(const struct redis *redis, size_t place, struct word first_words[2])
{
	return resp_peek(redis->input.bytes + place, redis->input.length - place, first_words);
}

size_t ahead_prefetch_keys(const struct redis *redis)
{
	const struct store *store = redis->session->store;
	size_t place = *redis->input.consumed;
	uint64_t hashes[KEYS_AHEAD];
	struct word words[2];
	size_t count = 0;

	for (size_t length; count < KEYS_AHEAD && (length = peek(redis, place, words)) > 0;
	     place += length) {
		hashes[count] =
			key_of(words[1].bytes, min_u64(words[1].length, RPKV_MAX_KEY), store->seed)
				.hash;
		table_prefetch(&store->table, hashes[count++]);
	}
	for (size_t i = 0; i < count; i++)
		read_prefetch(store, hashes[i], READ_KEY_LINES);
	return place;
}

size_t ahead_find_run(const struct redis *redis, struct word name, size_t most_bytes)
{
	const size_t start = *redis->input.consumed;
	size_t place = start;
	struct word words[2];

	for (size_t length; place - start < most_bytes && (length = peek(redis, place, words)) > 0;
	     place += length)
		if (words[0].length != name.length ||
		    memcmp(words[0].bytes, name.bytes, name.length) != 0)
			return 0;
	return place;
}
