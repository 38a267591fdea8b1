/* The named tuples of rpkv/_records.py, made in two steps because a turn may make only bytes. */
#ifndef CLIENT_PYTHON_NATIVE_RECORDS_H
#define CLIENT_PYTHON_NATIVE_RECORDS_H

#include "interpreter.h"

bool records_load(void);

/* Each takes over the references to `key` and `value`, and fails if either is NULL. */
PyObject *record_item(PyObject *key, PyObject *value, const rpkv_item *item);
PyObject *record_event(PyObject *key, PyObject *value, const rpkv_event *event);

#endif
