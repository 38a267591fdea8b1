#include "tests/support/method_name.h"

#include <string.h>

bool method_from_name(const char *name, enum rpkv_method *method)
{
	if (strcmp(name, "auto") == 0)
		*method = RPKV_METHOD_AUTO;
	else if (strcmp(name, "apm") == 0)
		*method = RPKV_METHOD_APM;
	else if (strcmp(name, "gpspm") == 0)
		*method = RPKV_METHOD_GPSPM;
	else
		return false;
	return true;
}
