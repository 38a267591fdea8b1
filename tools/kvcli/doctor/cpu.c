/* The doctor on the CPU, whose caches lie between a write and the medium. */
#include <stdlib.h>
#include <string.h>

#include "kv/base/bytes.h"
#include "tools/kvcli/doctor/doctor.h"

/* Whether /proc/cpuinfo has this word, such as a feature or a vendor. */
static bool cpu_has(const struct doctor *doctor, const char *wanted)
{
	FILE *file = fopen(joined(doctor->root, "proc/cpuinfo"), "re");
	char word[64];
	bool found = false;

	if (file == NULL)
		return false;
	while (!found && fscanf(file, "%63s", word) == 1)
		found = strcmp(word, wanted) == 0;
	fclose(file);
	return found;
}

void doctor_cpu(const struct doctor *doctor)
{
	/* In libpmem's order of preference. */
	static const struct {
		const char *feature;
		const char *instruction;
	} flushes[] = {
		{"clwb", "clwb"},
		{"clflushopt", "clflushopt, which also evicts the line"},
		{"clflush", "clflush, which evicts one line at a time and is slow"},
		{"dcpop", "dc cvap"},
	};
	const char *no_flush = getenv("PMEM_NO_FLUSH");
	size_t i = 0;

	doctor_heading(doctor, "CPU");
	while (i < COUNT_OF(flushes) && !cpu_has(doctor, flushes[i].feature))
		i++;
	if (i < COUNT_OF(flushes))
		doctor_ok(doctor, "its flush instruction is %s", flushes[i].instruction);
	else
		doctor_note(doctor,
		            "/proc/cpuinfo names no flush instruction; libpmem chooses one");
	if (no_flush != NULL && strcmp(no_flush, "1") == 0) {
		doctor_lack(doctor,
		            "PMEM_NO_FLUSH=1 turns flushes off, which only eADR makes safe");
		doctor_remedy(doctor, "unset PMEM_NO_FLUSH");
	}
}

void doctor_pages(const struct doctor *doctor, struct page_sizes sizes)
{
	if (page_sizes_check(sizes) == RPKV_OK) {
		doctor_ok(doctor, "its pages are of %s", size_text(sizes.kernel));
		return;
	}

	const char *refusal = rpkv_errmsg();
	const size_t cause_length = strcspn(refusal, ";");

	doctor_lack(doctor, "no pool opens here: %.*s", (int)cause_length, refusal);
	doctor_remedy(doctor, "%s", refusal + cause_length + strlen("; "));
}

void doctor_direct_write(const struct doctor *doctor)
{
	doctor_heading(doctor,
	               "Before kvserver --direct-write-to-pmem, which APM over a NIC needs");
	doctor_note(doctor, "the NIC's writes must reach the persistence domain, and not stop in a "
	                    "cache; rpkv cannot detect that");
	if (cpu_has(doctor, "GenuineIntel"))
		doctor_note(doctor, "this CPU is Intel's: DDIO must be off, in the BIOS or on the "
		                    "NIC's PCIe root port");
	else
		doctor_note(doctor, "on Intel, DDIO must be off; for this CPU, ask the vendor "
		                    "whether DMA can land in a cache");
	doctor_note(doctor, "in doubt, leave the option out: GPSPM is durable either way");
}
