/* Runs of numbered keys, written in batches so that thousands cost few round trips. */
#ifndef TESTS_CLIENT_RANGES_H
#define TESTS_CLIENT_RANGES_H

#include "tests/client/suite.h"

/* Gives each key the value, or deletes it if that is NULL. */
void write_range(rpkv *db, const char *prefix, size_t first, size_t count, const char *value);

#endif
