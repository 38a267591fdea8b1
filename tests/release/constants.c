/* What programs compile in and abidiff cannot see. test_release.sh only compiles this file. */
#include <rpkv.h>
#include <rpkv_server.h>

#define PINNED(name, value) _Static_assert((name) == (value), #name " is released")
#define AT_LEAST(name, value) _Static_assert((name) >= (value), #name " may only rise")

PINNED(RPKV_OK, 0);
PINNED(RPKV_NOT_FOUND, 1);
PINNED(RPKV_CONFLICT, 2);
PINNED(RPKV_FULL, 3);
PINNED(RPKV_CORRUPT, 4);
PINNED(RPKV_INVALID, 5);
PINNED(RPKV_BUSY, 6);
PINNED(RPKV_AGAIN, 7);
PINNED(RPKV_TIMEOUT, 8);
PINNED(RPKV_DENIED, 9);
PINNED(RPKV_UNSUPPORTED, 10);
PINNED(RPKV_READ_ONLY, 11);
PINNED(RPKV_FENCED, 12);
PINNED(RPKV_WRONG_STORE, 13);
PINNED(RPKV_IO, 14);
PINNED(RPKV_UNKNOWN, 15);

PINNED(RPKV_MEDIUM_FILE, 0);
PINNED(RPKV_MEDIUM_TMPFS, 1);
PINNED(RPKV_MEDIUM_FSDAX, 2);
PINNED(RPKV_MEDIUM_DEVDAX, 3);

PINNED(RPKV_CURSOR_KEYS_ONLY, 1);
PINNED(RPKV_CURSOR_SNAPSHOT, 2);

/* Programs size their buffers by these. */
PINNED(RPKV_MAX_KEY, 4096);
PINNED(RPKV_DEFAULT_MAX_VALUE, 1 << 20);
AT_LEAST(RPKV_LARGEST_MAX_VALUE, 64 << 20);
AT_LEAST(RPKV_MAX_BATCH, 2048);
