/* Functions of libraries that are loaded when they are needed, so that no program links them. */
#ifndef KV_BASE_ON_DEMAND_H
#define KV_BASE_ON_DEMAND_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* `function` is the address of a pointer to a function. */
static inline bool find_function(void *library, const char *name, void *function)
{
	void *symbol = dlsym(library, name);

	memcpy(function, &symbol, sizeof(symbol));
	return symbol != NULL;
}

#endif
