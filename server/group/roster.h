/* The one value that the arbiter keeps for a group, and its text. */
#ifndef SERVER_GROUP_ROSTER_H
#define SERVER_GROUP_ROSTER_H

#include "kv/wire/group_message.h"
#include "server/rpkv_server.h"

struct roster_entry {
	char name[RPKV_MAX_NAME];
	char address[RPKV_MAX_ADDRESS];
	uint64_t listed; /* the incarnation that has every acknowledged write; or 0 */
};

struct roster {
	uint64_t revision; /* 0: there is no such group */
	uint8_t pool_id[16];
	uint64_t epoch;
	char primary[RPKV_MAX_NAME];
	size_t count;
	struct roster_entry entries[RPKV_MAX_MEMBERS];
};

/* RPKV_INVALID unless it may be a group's or a member's name. `what` is its option. */
int roster_check_name(const char *name, const char *what);

void roster_encode(const struct roster *roster, rpkv_group_value *value);

/* RPKV_CORRUPT for text that rpkv did not write. */
int roster_decode(const rpkv_group_value *value, struct roster *roster);

/* Its index, or the count if there is none of that name. */
size_t roster_find(const struct roster *roster, const char *name);

/* The entry of that name, which is added if there is room. Else NULL. */
struct roster_entry *roster_enter(struct roster *roster, const char *name);

void roster_remove(struct roster *roster, const char *name);

/* 0 if it is not listed. */
uint64_t roster_listed(const struct roster *roster, const char *name);

#endif
