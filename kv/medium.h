/* What a pool's file is stored on, and how bytes become durable there. */
#ifndef KV_MEDIUM_H
#define KV_MEDIUM_H

#include "kv/base/rpkv_base.h"
#include "kv/platform.h"

#define APM_NEEDS_MEMORY                                                                           \
	"the pool is an ordinary file, which only a sync makes durable; use method gpspm, or a "   \
	"pool on DAX or tmpfs"
#define VOLATILE_MEDIUM                                                                            \
	"the pool's medium would not survive loss of power; use a disk or persistent memory"

struct medium {
	enum rpkv_medium kind;
	bool sparse; /* it had holes when it was probed */
	bool survives_power_loss;
	int fd;
	uint64_t bytes;
	uint8_t *base; /* the mapping, once there is one */
};

/* Fills in all but `base`. RPKV_CORRUPT for what is neither a file nor a DAX device. */
int medium_probe(int fd, const char *path, struct medium *medium);

/* `medium` must outlive the platform, and stay in place. */
struct platform medium_platform(struct medium *medium, void *base);

/* For a private mapping, which has nothing to make durable. */
struct platform medium_scratch_platform(struct medium *medium);

#endif
