/* What a pool's file is stored on, and what it survives there. */
#ifndef KV_MACHINE_MEDIUM_KIND_H
#define KV_MACHINE_MEDIUM_KIND_H

#include "kv/base/rpkv_base.h"
#include "kv/machine/survival.h"

#define APM_NEEDS_MEMORY                                                                           \
	"the pool is an ordinary file, which only a sync makes durable; use method gpspm, or a "   \
	"pool on DAX or tmpfs"
#define VOLATILE_MEDIUM                                                                            \
	"the pool's medium is not known to survive loss of power; use a disk or persistent "       \
	"memory, and see what kvcli doctor says"

struct medium {
	enum rpkv_medium kind;
	bool sparse; /* it had holes when it was identified */
	bool survives_power_loss;
	const struct survival_doubt *doubt; /* why a file does not; else NULL */
	int fd;
	uint64_t bytes;
	uint8_t *base; /* the mapping, once there is one */
	/* Since then; see kv/pool/growth.h. */
	struct mapping *_Atomic later_mappings;
	_Atomic uint64_t grown_bytes;
};

/* Fills in all but `base`. RPKV_CORRUPT for what is neither a file nor a DAX device. */
int medium_identify(int fd, const char *path, struct medium *medium);

/* The kind and what it survives, for a file or folder. Only an open file shows fsdax. */
int medium_identify_file_system(int fd, const char *path, struct medium *medium);

/* Fills in the kind, the size and what it survives, from a DAX device's folder in sysfs. */
int medium_identify_dax(const char *folder, struct medium *medium);

#endif
