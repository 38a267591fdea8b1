/* The doctor on persistent memory: DAX devices, fsdax mounts and NVDIMM regions. */
#include <errno.h>
#include <mntent.h>
#include <string.h>
#include <unistd.h>

#include "kv/machine/medium_kind.h"
#include "kv/machine/sysfs.h"
#include "tools/kvcli/doctor/doctor.h"

static void report_access(const struct doctor *doctor, const char *name)
{
	if (access(joined(joined(doctor->root, "dev"), name), R_OK | W_OK) == 0)
		return;
	if (errno == ENOENT) {
		doctor_lack(doctor, "there is no /dev/%s", name);
		doctor_remedy(doctor, "modprobe device_dax; in a container, pass the device in");
	} else {
		doctor_lack(doctor, "this user may not use /dev/%s", name);
		doctor_remedy(doctor,
		              "add a udev rule: SUBSYSTEM==\"dax\", KERNEL==\"%s\", OWNER=\"USER\"",
		              name);
	}
}

static bool is_forbidden(const char *path)
{
	return access(path, R_OK) != 0 && errno == EACCES;
}

/* libpmemobj looks for bad blocks at each open, by the namespace's and the region's addresses. */
static void report_bad_block_check(const struct doctor *doctor, const char *folder,
                                   const char *name)
{
	if (!is_forbidden(joined(folder, "../resource")) &&
	    !is_forbidden(joined(folder, "../../resource")))
		return;
	doctor_lack(doctor, "this user cannot check /dev/%s for bad blocks, so no pool opens there",
	            name);
	doctor_remedy(doctor,
	              "let it read /sys/bus/nd/devices/*/resource; operation.md has a udev rule");
}

/* False for the empty device that a region keeps ready for the next one to be made. */
static bool report_dax_device(const struct doctor *doctor, const char *folder, const char *name)
{
	struct medium medium = {0};

	if (medium_identify_dax(folder, &medium) != RPKV_OK) {
		doctor_lack(doctor, "/dev/%s does not tell its size", name);
		doctor_remedy(doctor, "check it with daxctl list");
		return true;
	}
	if (medium.bytes == 0)
		return false;
	if (strcmp(link_name(joined(folder, "driver")), "kmem") == 0) {
		doctor_lack(doctor, "%s, of %s, is in use as ordinary memory", name,
		            size_text(medium.bytes));
		doctor_remedy(doctor, "daxctl reconfigure-device --mode=devdax %s", name);
		return true;
	}
	if (medium.survives_power_loss) {
		doctor_ok(doctor, "/dev/%s: device DAX of %s, in an NVDIMM region", name,
		          size_text(medium.bytes));
	} else {
		doctor_lack(doctor, "/dev/%s: device DAX of %s, but volatile: in no NVDIMM region",
		            name, size_text(medium.bytes));
		doctor_remedy(doctor, "to survive loss of power, keep the pool elsewhere");
	}
	report_access(doctor, name);
	if (medium.survives_power_loss)
		report_bad_block_check(doctor, folder, name);
	return true;
}

static size_t report_dax_devices(const struct doctor *doctor)
{
	const char *folder = joined(doctor->root, "sys/bus/dax/devices");
	const struct folder_list devices = folder_list(folder);
	size_t count = 0;

	for (size_t i = 0; i < devices.count; i++) {
		const char *name = devices.entries[i]->d_name;

		count += report_dax_device(doctor, joined(folder, name), name);
	}
	folder_list_free(devices);
	return count;
}

static size_t report_fsdax_mounts(const struct doctor *doctor)
{
	FILE *mounts = setmntent(joined(doctor->root, "proc/self/mounts"), "re");
	size_t count = 0;

	if (mounts == NULL)
		return 0;
	for (const struct mntent *mount; (mount = getmntent(mounts)) != NULL;) {
		if (hasmntopt(mount, "dax") == NULL || hasmntopt(mount, "dax=never") != NULL)
			continue;
		doctor_ok(doctor, "%s: fsdax, %s on %s%s", mount->mnt_dir, mount->mnt_type,
		          mount->mnt_fsname,
		          hasmntopt(mount, "dax=inode") != NULL
		                  ? ", for files with the DAX attribute"
		                  : "");
		count++;
	}
	endmntent(mounts);
	return count;
}

void doctor_shutdown_counter(const struct doctor *doctor, const char *subject,
                             enum shutdown_counter counter)
{
	switch (counter) {
	case SHUTDOWN_COUNTER_PRESENT:
		doctor_ok(
			doctor,
			"%s counts unsafe shutdowns, so a pool that was open during one is refused",
			subject);
		break;
	case SHUTDOWN_COUNTER_ABSENT:
		doctor_note(doctor,
		            "%s has no unsafe-shutdown counter that libpmemobj can read, so writes "
		            "that one loses may go unnoticed",
		            subject);
		break;
	case SHUTDOWN_COUNTER_UNKNOWN:
		doctor_note(doctor,
		            "%s does not tell whether it counts unsafe shutdowns; see ndctl list "
		            "--dimms --health",
		            subject);
		break;
	}
}

static void report_region(const struct doctor *doctor, const char *folder, const char *name)
{
	const char *domain = sysfs_text(folder, "persistence_domain");

	if (strcmp(domain, "cpu_cache") == 0) {
		doctor_ok(doctor, "%s: the persistence domain is cpu_cache (eADR)", name);
	} else if (strcmp(domain, "memory_controller") == 0) {
		doctor_ok(doctor, "%s: the persistence domain is memory_controller (ADR)", name);
	} else {
		doctor_lack(
			doctor,
			"%s names no known persistence domain, yet rpkv takes it to survive loss "
			"of power",
			name);
		doctor_remedy(doctor, "ask the vendor whether the platform has ADR; memory that "
		                      "memmap= or a hypervisor emulates may keep nothing");
	}
	doctor_shutdown_counter(doctor, name, shutdown_counter_of_region(folder));
}

void doctor_persistent_memory(const struct doctor *doctor)
{
	const char *folder = joined(doctor->root, "sys/bus/nd/devices");
	const struct folder_list devices = folder_list(folder);

	doctor_heading(doctor, "Persistent memory");

	size_t places = report_dax_devices(doctor);

	places += report_fsdax_mounts(doctor);
	if (places == 0) {
		doctor_lack(doctor,
		            "no DAX device and no fsdax mount; a pool on a disk needs neither");
		doctor_remedy(doctor, "with NVDIMMs: ndctl create-namespace --mode=devdax");
	}
	for (size_t i = 0; i < devices.count; i++) {
		const char *name = devices.entries[i]->d_name;

		if (strncmp(name, "region", strlen("region")) == 0)
			report_region(doctor, joined(folder, name), name);
	}
	folder_list_free(devices);
}
