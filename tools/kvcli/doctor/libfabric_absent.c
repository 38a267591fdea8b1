/* Built in place of libfabric.c where the library has no ofi://. */
#include "tools/kvcli/doctor/doctor.h"

void doctor_libfabric(const struct doctor *doctor)
{
	doctor_heading(doctor, "libfabric");
	doctor_lack(doctor, "this build has no ofi://; the other transports need none");
	doctor_remedy(doctor, "install libfabric-dev, and build again");
}
