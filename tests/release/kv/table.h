/* The released pin names this header by the path that it had then. */
#include "kv/table/table.h"

#define RUN_BUCKETS STRIPE_BUCKETS
