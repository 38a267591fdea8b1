/* The keys that a load leaves in Redis. All are counted, and the first of each kind are named. */
#ifndef TOOLS_KVCLI_REDIS_LEFT_H
#define TOOLS_KVCLI_REDIS_LEFT_H

#include "tools/common/program.h"
#include "tools/kvcli/progress.h"
#include "tools/kvcli/redis/link.h"

#define MOST_TYPES 16

/* Why a key that is, or may be, a string was not copied. */
enum refusal {
	REFUSED_LONG_KEY,
	REFUSED_LONG_VALUE,
	REFUSED_FORBIDDEN,
	REFUSED_ELSEWHERE,
	REFUSED_RESTLESS,
	REFUSAL_KINDS,
};

/* Zero it, and set `progress`. */
struct left_keys {
	struct progress *progress;
	struct {
		char name[32];
		uint64_t count;
	} types[MOST_TYPES]; /* the last stands for all that find no place */
	uint64_t refusals[REFUSAL_KINDS];
	uint64_t of_other_types;
	uint64_t refused;
	uint64_t gone; /* deleted or expired since SCAN listed them */
};

void left_of_type(struct left_keys *left, const redisReply *key, const char *type);

/* The reason is rpkv_errmsg(). */
void left_refused(struct left_keys *left, const redisReply *key, enum refusal refusal);

/* The counts, on standard error. */
void left_say(const struct left_keys *left);

/* It lives until the end of the enclosing block. */
#define shown_key(key)                                                                             \
	escape_bytes((key)->str, (key)->len, (char[SHOWN_TEXT_BYTES]){0}, SHOWN_TEXT_BYTES)

#endif
