/* Sizes, times, names and addresses as users type them. Each failure is RPKV_INVALID. */
#ifndef KV_BASE_PARSE_H
#define KV_BASE_PARSE_H

#include "kv/base/rpkv_base.h"

#define ADDRESS_TEXT_BYTES RPKV_MAX_ADDRESS
#define MOST_LISTED_ADDRESSES 8
#define SOCKET_PATH_BYTES 108

enum scheme {
	SCHEME_PATH, /* the pool itself */
	SCHEME_TCP,
	SCHEME_RDMA,
	SCHEME_SHM,
	SCHEME_OFI,
	SCHEME_REDIS, /* only a server listens there */
	SCHEME_TLS,
	SCHEME_REDISS,
};

static inline bool scheme_is_redis(enum scheme scheme)
{
	return scheme == SCHEME_REDIS || scheme == SCHEME_REDISS;
}

static inline bool scheme_has_tls(enum scheme scheme)
{
	return scheme == SCHEME_TLS || scheme == SCHEME_REDISS;
}

struct address {
	enum scheme scheme;
	char host[256]; /* without brackets; the socket's path for shm://; empty for a pool */
	uint16_t port;
};

/* Known or not. A path that holds "://" behind a slash has none. */
bool begins_with_scheme(const char *text);

int parse_address(const char *text, struct address *address);

/* One address, or a group's members. A comma separates only in front of a scheme and "://". */
struct address_list {
	size_t count;
	struct address addresses[MOST_LISTED_ADDRESSES];
};

int parse_address_list(const char *text, struct address_list *list);

/* The inverse of parse_address, for every scheme but SCHEME_PATH. */
void format_address(const struct address *address, char text[ADDRESS_TEXT_BYTES]);

/* Decimal digits alone. */
int parse_count(const char *text, uint64_t *count);

/* 4096, 64M, 64MiB, 1.5g: powers of 1,024. */
int parse_size(const char *text, uint64_t *bytes);

/* 30, 30s, 500ms, 5m, 2h, 7d: seconds where no unit is given. */
int parse_time(const char *text, uint64_t *milliseconds);

int parse_method(const char *text, enum rpkv_method *method);
int parse_wait(const char *text, enum rpkv_wait *wait);
int parse_reads(const char *text, enum rpkv_reads *reads);

const char *method_name(enum rpkv_method method);
const char *wait_name(enum rpkv_wait wait);
const char *medium_name(enum rpkv_medium medium);
const char *role_name(enum rpkv_role role);
const char *access_name(enum rpkv_access access);
const char *survival_name(bool survives_power_loss);

#endif
