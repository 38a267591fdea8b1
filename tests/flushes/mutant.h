/* What mutate.sh puts in place of one flush or fence. */
#ifndef TESTS_FLUSHES_MUTANT_H
#define TESTS_FLUSHES_MUTANT_H

#include <string.h>

static inline int dropped(const void *first, ...)
{
	(void)first;
	return 0;
}

static inline int dropped_but_stored(const void *layout, void *target, const void *source,
                                     size_t length)
{
	(void)layout;
	memcpy(target, source, length);
	return 0;
}

#endif
