/* A machine that is made up for the doctor, as a tree of files under a scratch root. */
#ifndef TESTS_TOOLS_MACHINE_H
#define TESTS_TOOLS_MACHINE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>

#include "tools/kvcli/doctor/doctor.h"

#define MOST_ADDRESSES 8

struct machine {
	char root[PATH_MAX];
	struct doctor doctor;
	char *report;
	size_t report_length;
	struct {
		struct ifaddrs entry;
		char name[16];
		union {
			struct sockaddr any;
			struct sockaddr_in v4;
			struct sockaddr_in6 v6;
		} address;
	} interfaces[MOST_ADDRESSES];
	size_t interface_count;
};

int make_machine(void **state);
int remove_machine(void **state);

void make_parents(const struct machine *machine, const char *name, char path[PATH_MAX]);
void add_bytes(const struct machine *machine, const char *name, const char *bytes, size_t length);
void add_file(const struct machine *machine, const char *name, const char *text);
void add_link(const struct machine *machine, const char *name, const char *target);
void add_address(struct machine *machine, const char *name, const char *host);

/* The report so far holds `text` this often. */
void expect(struct machine *machine, size_t times, const char *text);
void expect_lacks(struct machine *machine, size_t count);

#endif
