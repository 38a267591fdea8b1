#include "tests/client/ranges.h"

void write_range(rpkv *db, const char *prefix, size_t first, size_t count, const char *value)
{
	static struct key keys[RPKV_MAX_BATCH];
	static rpkv_change changes[RPKV_MAX_BATCH];
	for (size_t done = 0; done < count;) {
		size_t filled = 0;
		for (; filled < RPKV_MAX_BATCH && done < count; filled++, done++) {
			keys[filled] = numbered_key(prefix, first + done);
			const char *key = keys[filled].text;
			changes[filled] = value ? put_change(key, value) : delete_change(key);
		}
		assert_ok(rpkv_write(db, changes, filled, NULL));
	}
}
