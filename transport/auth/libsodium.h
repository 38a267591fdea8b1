#ifndef TRANSPORT_AUTH_LIBSODIUM_H
#define TRANSPORT_AUTH_LIBSODIUM_H

#include <stdbool.h>

/* Before libsodium is used. Any thread, any number of times. */
bool libsodium_start(void);

#endif
