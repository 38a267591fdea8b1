/* Opening the store for a command that only reads. */
#ifndef TOOLS_KVCLI_READING_H
#define TOOLS_KVCLI_READING_H

#include "rpkv.h"

/* A pool that this user may not write is opened read-only. */
int open_to_read(const char *address, const rpkv_options *options, rpkv **db);

/*
 * So is one that was closed cleanly. One that a crash left open is recovered for good, so that what
 * is read has the versions that it will keep.
 */
int open_to_read_whole(const char *address, const rpkv_options *options, rpkv **db);

#endif
