/*
 * The doctor on a store. A server is asked. A pool is judged by its medium, since opening it would
 * recover it, and so change it.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "kv/machine/medium_kind.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/doctor/doctor.h"

/* Other commands wait longer, for a server that is still starting. */
#define PATIENCE_MS 2000

/* `doubt` is NULL for a server's pool and for a DAX device. */
static void report_promises(const struct doctor *doctor, const rpkv_store_stats *stats,
                            const struct survival_doubt *doubt)
{
	doctor_ok(doctor, "medium: %s", medium_name((enum rpkv_medium)stats->medium));
	doctor_ok(doctor, "survives: %s", survival_name(stats->survives_power_loss));
	if (doubt != NULL) {
		doctor_lack(doctor, "%s", doubt->cause);
		doctor_remedy(doctor, "%s", doubt->remedy);
	} else if (!stats->survives_power_loss && stats->medium == RPKV_MEDIUM_FILE) {
		doctor_lack(doctor, "the server found no grounds to trust a sync of its pool");
		doctor_remedy(doctor,
		              "beside the server, run kvcli doctor on the pool's path to see why");
	} else if (!stats->survives_power_loss) {
		doctor_lack(doctor, "it is lost when the machine stops");
		doctor_remedy(doctor, "keep the pool on a disk or on persistent memory");
	}
	doctor_ok(doctor, "methods: %sgpspm", stats->offers_apm ? "apm " : "");
}

static void report_medium(const struct doctor *doctor, const struct medium *medium)
{
	const rpkv_store_stats stats = {.medium = medium->kind,
	                                .survives_power_loss = medium->survives_power_loss,
	                                .offers_apm = medium->kind != RPKV_MEDIUM_FILE};

	report_promises(doctor, &stats, medium->doubt);
	if (!stats.offers_apm)
		doctor_note(doctor, "APM is not on offer: " APM_NEEDS_MEMORY);
	if (medium->kind == RPKV_MEDIUM_FSDAX)
		doctor_note(doctor, "a NIC reaches fsdax only if it has on-demand paging");
	if (medium->fd >= 0 &&
	    (medium->kind == RPKV_MEDIUM_FSDAX || medium->kind == RPKV_MEDIUM_DEVDAX))
		doctor_shutdown_counter(doctor, "its device", shutdown_counter_of_medium(medium));
}

/* For opens that are meant to be refused: the library's reason is the finding. */
static void report_refusal(const struct doctor *doctor, const char *address,
                           const rpkv_options *options)
{
	rpkv *db;

	if (rpkv_open(address, options, &db) == RPKV_OK)
		rpkv_close(db);
	else
		doctor_note(doctor, "%s", rpkv_errmsg());
}

static int examine_server(const struct doctor *doctor, const char *address,
                          const rpkv_options *given)
{
	/* Not the user's other options: a writer's name would fence, and APM would take a lease. */
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv_store_stats stats;

	options.auth_file = given->auth_file;
	options.tls_ca_file = given->tls_ca_file;
	options.tls_cert_file = given->tls_cert_file;
	options.tls_key_file = given->tls_key_file;
	options.timeout_ms = given->timeout_ms != 0 ? given->timeout_ms : PATIENCE_MS;
	options.method = RPKV_METHOD_GPSPM;
	options.reads = RPKV_READS_SERVED;

	const int status = fetch_stats(address, &options, &stats);

	if (status != RPKV_OK)
		return status;
	report_promises(doctor, &stats, NULL);
	options.method = RPKV_METHOD_APM;
	if (!stats.offers_apm)
		report_refusal(doctor, address, &options);
	if (stats.read_only) {
		doctor_lack(doctor,
		            "the store is read-only, because a sync failed or its file was lost");
		doctor_remedy(doctor, "mend what the server's log names, then restart the server");
	}
	return RPKV_OK;
}

/* A server's mark is the only lock beyond the pool's end. */
static bool is_served(const struct medium *medium)
{
	struct flock beyond = {
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t)medium->bytes};

	return fcntl(medium->fd, F_OFD_GETLK, &beyond) == 0 && beyond.l_type != F_UNLCK;
}

static void report_contents(const struct doctor *doctor, const char *path,
                            const struct medium *medium)
{
	rpkv_options options = RPKV_OPTIONS_INIT;

	options.timeout_ms = 1;
	if (medium->bytes < RPKV_MIN_POOL_SIZE) {
		doctor_lack(doctor, "at %s it is too small: it is no pool, or is cut short",
		            size_text(medium->bytes));
		doctor_remedy(doctor,
		              "check the path; restore a copy, or try kvcli copy --salvage");
	} else if (is_served(medium)) {
		report_refusal(doctor, path, &options);
	} else {
		doctor_note(doctor, "its contents were not read; kvcli check finds any damage");
	}
}

/* Closes `fd`, and fails by errno if it is none. */
static int probe_and_close(int fd, const char *path, struct medium *medium)
{
	if (fd < 0)
		return fail_errno("cannot examine %s", path);

	const int status = medium_identify(fd, path, medium);

	close(fd);
	medium->fd = -1;
	return status;
}

static int examine_pool(const struct doctor *doctor, const char *path, uint64_t *pool_bytes)
{
	struct medium medium;
	/* By name first: that needs no permission, and opening some other device could start it. */
	int status = probe_and_close(open(path, O_PATH | O_CLOEXEC), path, &medium);

	if (status != RPKV_OK)
		return status;
	if (medium.bytes >= RPKV_MIN_POOL_SIZE)
		*pool_bytes = medium.bytes;

	const int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0) {
		doctor_lack(doctor, "this user cannot open it: %s", strerror(errno));
		doctor_remedy(doctor,
		              "run as its owner, or use the address of a server that holds it");
		report_medium(doctor, &medium);
		return RPKV_OK;
	}
	/* Only an open file shows fsdax. */
	status = medium_identify(fd, path, &medium);
	if (status == RPKV_OK) {
		report_medium(doctor, &medium);
		report_contents(doctor, path, &medium);
	}
	close(fd);
	return status;
}

/*
 * A file without a name shows what a pool would get, fsdax included. Only a file shows what is
 * under an overlay, and before Linux 6.10 one made there must have a name for a moment.
 */
static int open_nameless_file(const char *folder)
{
	char path[PATH_MAX];
	struct statfs filesystem;
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 || errno != EOPNOTSUPP || statfs(folder, &filesystem) != 0)
		return fd;
	if (filesystem.f_type != OVERLAYFS_SUPER_MAGIC) {
		errno = EOPNOTSUPP;
		return -1;
	}
	fd = mkostemp(doctor_join(folder, ".rpkv-doctor.XXXXXX", path), O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

static int examine_place(const struct doctor *doctor, const char *path)
{
	char copy[PATH_MAX];
	struct medium medium;
	struct stat link;

	if (strncmp(path, "/dev/dax", strlen("/dev/dax")) == 0)
		return fail(RPKV_IO, "there is no device %s; see the DAX devices in the report",
		            path);
	if (lstat(path, &link) == 0)
		return fail(RPKV_IO,
		            "%s is a link to nothing; mount or restore its target, or remove it",
		            path);
	if (path[strlen(path) - 1] == '/')
		return fail(RPKV_IO, "there is no folder %s, and a pool is a file; name one", path);
	snprintf(copy, sizeof(copy), "%s", path);

	const char *folder = dirname(copy);
	int fd = open_nameless_file(folder);
	const int refusal = fd < 0 && errno != EOPNOTSUPP ? errno : 0;

	if (fd < 0)
		fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno("there is no pool at %s, and no folder to make one in", path);

	const int status = medium_identify_file_system(fd, folder, &medium);

	if (status == RPKV_OK) {
		doctor_note(doctor,
		            "there is no pool yet; one made here by kvcli create would have");
		report_medium(doctor, &medium);
	}
	close(fd);
	if (status != RPKV_OK)
		return status;
	if (refusal != 0) {
		doctor_lack(doctor, "this user cannot make it: %s", strerror(refusal));
		doctor_remedy(doctor, "name a path in another folder, with --store");
	}
	return RPKV_OK;
}

int doctor_store(const struct doctor *doctor, const char *address, const rpkv_options *options,
                 uint64_t *pool_bytes)
{
	struct address_list parsed;
	int status = parse_address_list(address, &parsed);

	doctor_heading(doctor, "Store %s", address);
	if (status != RPKV_OK)
		return status;
	if (parsed.addresses[0].scheme != SCHEME_PATH)
		status = examine_server(doctor, address, options);
	else if (store_is_missing(address))
		status = examine_place(doctor, address);
	else
		status = examine_pool(doctor, address, pool_bytes);
	if (status != RPKV_OK) {
		doctor_lack(doctor, "it cannot be examined");
		doctor_remedy(doctor, "see the error after this report");
	}
	return status;
}
