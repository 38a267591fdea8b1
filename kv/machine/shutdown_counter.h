/* Whether the NVDIMMs under a pool count their unsafe shutdowns, in a way that libpmemobj reads. */
#ifndef KV_MACHINE_SHUTDOWN_COUNTER_H
#define KV_MACHINE_SHUTDOWN_COUNTER_H

#include "kv/machine/medium_kind.h"

enum shutdown_counter {
	SHUTDOWN_COUNTER_ABSENT,
	SHUTDOWN_COUNTER_PRESENT,
	SHUTDOWN_COUNTER_UNKNOWN, /* sysfs could not be read */
};

/* Takes a region's folder in sysfs. Each of its NVDIMMs must have a counter. */
enum shutdown_counter shutdown_counter_of_region(const char *folder);

/* Takes the folder in sysfs of a DAX device or a block device. */
enum shutdown_counter shutdown_counter_of_device(const char *folder);

/* The medium's descriptor must be open. */
enum shutdown_counter shutdown_counter_of_medium(const struct medium *medium);

#endif
