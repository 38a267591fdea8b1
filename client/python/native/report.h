/* A store's statistics and a handle's counters, as dicts. */
#ifndef CLIENT_PYTHON_NATIVE_REPORT_H
#define CLIENT_PYTHON_NATIVE_REPORT_H

#include "handle.h"

PyObject *report_stats(struct handle *handle, PyObject *unused);
PyObject *report_counters(struct handle *handle, PyObject *unused);
Py_ssize_t report_keys(PyObject *self);

#endif
