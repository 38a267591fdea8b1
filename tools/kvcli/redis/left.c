#include "tools/kvcli/redis/left.h"

#include <inttypes.h>
#include <stdio.h>

#define NAMED_OF_A_KIND 20

static const char *const refusal_texts[REFUSAL_KINDS] = {
	[REFUSED_LONG_KEY] = "whose name is too long",
	[REFUSED_LONG_VALUE] = "whose value is too long",
	[REFUSED_FORBIDDEN] = "that the user may not read",
	[REFUSED_ELSEWHERE] = "that another node serves",
	[REFUSED_RESTLESS] = "that kept changing",
};

static const char *unnamed_note(uint64_t count)
{
	return count > NAMED_OF_A_KIND ? ", of which only the first are named above" : "";
}

void left_of_type(struct left_keys *left, const redisReply *key, const char *type)
{
	char name[sizeof(left->types[0].name)];
	size_t at = 0;

	escape_bytes(type, strlen(type), name, sizeof(name));
	while (at < MOST_TYPES - 1 && left->types[at].count > 0 &&
	       strcmp(left->types[at].name, name) != 0)
		at++;
	snprintf(left->types[at].name, sizeof(name), "%s", at < MOST_TYPES - 1 ? name : "other");
	left->of_other_types++;
	if (++left->types[at].count > NAMED_OF_A_KIND)
		return;
	progress_erase(left->progress);
	program_say("key '%s': left, as its type is %s", shown_key(key), name);
}

void left_refused(struct left_keys *left, const redisReply *key, enum refusal refusal)
{
	left->refused++;
	if (++left->refusals[refusal] > NAMED_OF_A_KIND)
		return;
	progress_erase(left->progress);
	program_say("key '%s': %s", shown_key(key), rpkv_errmsg());
}

void left_say(const struct left_keys *left)
{
	for (size_t i = 0; i < MOST_TYPES && left->types[i].count > 0; i++)
		program_say("left %" PRIu64 " key%s of type %s%s", left->types[i].count,
		            plural(left->types[i].count), left->types[i].name,
		            unnamed_note(left->types[i].count));
	for (size_t i = 0; i < REFUSAL_KINDS; i++)
		if (left->refusals[i] > 0)
			program_say("refused %" PRIu64 " key%s %s%s", left->refusals[i],
			            plural(left->refusals[i]), refusal_texts[i],
			            unnamed_note(left->refusals[i]));
	if (left->gone > 0)
		program_say("%" PRIu64 " key%s expired or went away during the load", left->gone,
		            plural(left->gone));
}
