#include "tests/tools/machine.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int make_machine(void **state)
{
	const char *folder = getenv("TMPDIR");
	struct machine *machine = calloc(1, sizeof(*machine));

	assert_non_null(machine);
	doctor_join(folder != NULL ? folder : "/var/tmp", "rpkv-test.XXXXXX", machine->root);
	assert_non_null(mkdtemp(machine->root));
	machine->doctor.root = machine->root;
	machine->doctor.out = open_memstream(&machine->report, &machine->report_length);
	assert_non_null(machine->doctor.out);
	*state = machine;
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

int remove_machine(void **state)
{
	struct machine *machine = *state;
	const int result = nftw(machine->root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

	fclose(machine->doctor.out);
	free(machine->report);
	free(machine);
	return result;
}

void make_parents(const struct machine *machine, const char *name, char path[PATH_MAX])
{
	doctor_join(machine->root, name, path);
	for (char *slash = path + strlen(machine->root);
	     (slash = strchr(slash + 1, '/')) != NULL;) {
		*slash = '\0';
		assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
		*slash = '/';
	}
}

void add_bytes(const struct machine *machine, const char *name, const char *bytes, size_t length)
{
	char path[PATH_MAX];

	make_parents(machine, name, path);

	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, length, file), length);
	assert_int_equal(fclose(file), 0);
}

void add_file(const struct machine *machine, const char *name, const char *text)
{
	add_bytes(machine, name, text, strlen(text));
}

void add_link(const struct machine *machine, const char *name, const char *target)
{
	char path[PATH_MAX];

	make_parents(machine, name, path);
	assert_int_equal(symlink(joined(machine->root, target), path), 0);
}

void add_address(struct machine *machine, const char *name, const char *host)
{
	const size_t i = machine->interface_count++;
	const bool is_v6 = strchr(host, ':') != NULL;
	struct sockaddr *address = &machine->interfaces[i].address.any;
	void *bytes = is_v6 ? (void *)&machine->interfaces[i].address.v6.sin6_addr
	                    : (void *)&machine->interfaces[i].address.v4.sin_addr;

	address->sa_family = is_v6 ? AF_INET6 : AF_INET;
	assert_int_equal(inet_pton(address->sa_family, host, bytes), 1);
	snprintf(machine->interfaces[i].name, sizeof(machine->interfaces[i].name), "%s", name);
	machine->interfaces[i].entry = (struct ifaddrs){
		.ifa_next = i > 0 ? &machine->interfaces[i - 1].entry : NULL,
		.ifa_name = machine->interfaces[i].name,
		.ifa_addr = address,
	};
	machine->doctor.interfaces = &machine->interfaces[i].entry;
}

void expect(struct machine *machine, size_t times, const char *text)
{
	size_t count = 0;

	assert_int_equal(fflush(machine->doctor.out), 0);
	for (const char *at = machine->report; (at = strstr(at, text)) != NULL; at++)
		count++;
	if (count != times)
		fail_msg("'%s' appears %zu times, not %zu, in:%s", text, count, times,
		         machine->report);
}

void expect_lacks(struct machine *machine, size_t count)
{
	expect(machine, count, "\n  lack ");
	expect(machine, count, "\n  remedy ");
}
