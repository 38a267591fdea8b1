/* Named settings in the syntax of Java's .properties files, which YCSB's workloads use. */
#ifndef TOOLS_KVBENCH_YCSB_PROPERTIES_H
#define TOOLS_KVBENCH_YCSB_PROPERTIES_H

#include <stddef.h>

struct property {
	char *name;
	char *value;
};

/* Zeroed, it is empty. The last value given for a name wins. */
struct properties {
	struct property *items;
	size_t count;
};

int properties_set(struct properties *properties, const char *name, const char *value);

/* NAME=VALUE, split at the first equals sign, with no trimming and no escapes. */
int properties_assign(struct properties *properties, const char *assignment);

/* Skips a UTF-8 byte order mark. Escapes of the form \uXXXX become UTF-8. */
int properties_parse(struct properties *properties, const char *text);

int properties_load(struct properties *properties, const char *path);

/* Sets each of `source`'s properties in `target`. */
int properties_merge(struct properties *target, const struct properties *source);

/* NULL if it is not set. */
const char *properties_get(const struct properties *properties, const char *name);

void properties_free(struct properties *properties);

#endif
