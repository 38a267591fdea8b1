/* Copies of the store under test. They are made in the current folder, and leave no file. */
#ifndef TESTS_CLIENT_COPIES_H
#define TESTS_CLIENT_COPIES_H

#include "tests/client/suite.h"

/* Copies the store into a pool of the smallest size, and opens that. It never asserts. */
int open_copy(rpkv *db, rpkv_observer *observer, void *context, rpkv **copy);

#endif
