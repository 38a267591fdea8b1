/* The released pin names this header by the path that it had then. */
#include "kv/wire/message.h"
