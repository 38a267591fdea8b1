/* Choosing the records that a scan or a snapshot gives out. */
#ifndef KV_READ_FILTER_H
#define KV_READ_FILTER_H

#include "kv/read/read.h"

/* Which keys a walk gives, and how much of them. */
struct filter {
	const uint8_t *prefix;
	size_t prefix_length;
	bool keys_only;
	/* For a backup: every record, as it is stored and in no frame, up to this stamp. Or 0. */
	uint64_t as_records_up_to;
};

/* Appends the record's item frame, if it passes the filter. */
int filter_append(const struct store *store, const struct filter *filter, const struct found *found,
                  struct buffer *out);

int filter_fail_damage(void);

#endif
