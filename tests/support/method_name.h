/* Persistence methods as the test programs' arguments name them. */
#ifndef TESTS_SUPPORT_METHOD_NAME_H
#define TESTS_SUPPORT_METHOD_NAME_H

#include "rpkv_base.h"

/* False for any name but auto, apm and gpspm. */
bool method_from_name(const char *name, enum rpkv_method *method);

#endif
