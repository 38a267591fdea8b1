/* The sections of `kvcli doctor`, and what they share. None of them changes anything. */
#ifndef TOOLS_KVCLI_DOCTOR_DOCTOR_H
#define TOOLS_KVCLI_DOCTOR_DOCTOR_H

#include <dirent.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>

#include "kv/machine/pages.h"
#include "kv/machine/shutdown_counter.h"
#include "rpkv.h"

/* The machine to examine, and where the report goes. */
struct doctor {
	const char *root; /* in front of /sys, /proc, /dev and so on; empty for this machine */
	const struct ifaddrs *interfaces;
	FILE *out;
};

void doctor_rdma(const struct doctor *doctor);
void doctor_libfabric(const struct doctor *doctor);
void doctor_persistent_memory(const struct doctor *doctor);
void doctor_cpu(const struct doctor *doctor);
void doctor_pages(const struct doctor *doctor, struct page_sizes sizes);
void doctor_direct_write(const struct doctor *doctor);

/* One line, on a region or on the store. */
void doctor_shutdown_counter(const struct doctor *doctor, const char *subject,
                             enum shutdown_counter counter);

struct lockable {
	uint64_t limit; /* in bytes; UINT64_MAX for none */
	bool may_exceed;
};

void doctor_locked_memory(const struct doctor *doctor, struct lockable lockable,
                          uint64_t pool_bytes);

/* Fails if it cannot say what the store survives. Sets `pool_bytes` for a local pool. */
int doctor_store(const struct doctor *doctor, const char *address, const rpkv_options *options,
                 uint64_t *pool_bytes);

/* The report's lines. Each is escaped as a whole, so its arguments may be any text. */
#define DOCTOR_LINE __attribute__((format(printf, 2, 3)))
DOCTOR_LINE void doctor_heading(const struct doctor *doctor, const char *format, ...);
DOCTOR_LINE void doctor_ok(const struct doctor *doctor, const char *format, ...);
DOCTOR_LINE void doctor_note(const struct doctor *doctor, const char *format, ...);
DOCTOR_LINE void doctor_lack(const struct doctor *doctor, const char *format, ...);
DOCTOR_LINE void doctor_remedy(const struct doctor *doctor, const char *format, ...);

/* The string from each macro below lives until the end of the enclosing block. */
#define SIZE_TEXT_BYTES 24
char *doctor_format_size(uint64_t bytes, char text[SIZE_TEXT_BYTES]);
#define size_text(bytes) doctor_format_size(bytes, (char[SIZE_TEXT_BYTES]){0})

/* A path that is too long comes out empty, and so names nothing. */
char *doctor_join(const char *folder, const char *name, char path[PATH_MAX]);
#define joined(folder, name) doctor_join(folder, name, (char[PATH_MAX]){0})

/* The last part of a link's target; empty if it is no link. */
char *doctor_read_link(const char *link, char name[PATH_MAX]);
#define link_name(link) doctor_read_link(link, (char[PATH_MAX]){0})

/* A folder's entries in natural order, but for hidden ones. None if it cannot be read. */
struct folder_list {
	struct dirent **entries;
	size_t count;
};

struct folder_list folder_list(const char *folder);
void folder_list_free(struct folder_list list);

#endif
