/* The doctor on locked memory. */
#include "kv/machine/locked.h"
#include "tools/kvcli/doctor/doctor.h"

/*
 * One-sided access may pin half of the limit. Leases take up to a quarter of the pool, and
 * one-sided gets all of it again, with the table.
 */
void doctor_locked_memory(const struct doctor *doctor, struct lockable lockable,
                          uint64_t pool_bytes)
{
	const uint64_t for_writes = 2 * (pool_bytes / 4);
	const uint64_t for_gets = for_writes + 2 * pool_bytes;
	const char *limit = size_text(lockable.limit);

	doctor_heading(doctor, "Locked memory, which only RDMA needs");
	if (lockable.limit == UINT64_MAX) {
		doctor_ok(doctor, "there is no limit");
		return;
	}
	if (lockable.may_exceed) {
		doctor_ok(doctor, "CAP_IPC_LOCK lifts the limit of %s", limit);
		return;
	}
	if (lockable.limit > for_gets) {
		doctor_ok(doctor, "the limit is %s", limit);
	} else {
		doctor_lack(doctor, "the limit is %s, without CAP_IPC_LOCK, so %s", limit,
		            lockable.limit >= for_writes ? "gets go by messages"
		                                         : "gets and some writes go by messages");
		doctor_remedy(doctor, LOCKED_MEMORY_REMEDY);
	}
	doctor_note(doctor,
	            "serving a pool of %s takes up to %s for one-sided writes, and over %s with "
	            "one-sided gets",
	            size_text(pool_bytes), size_text(for_writes), size_text(for_gets));
}
