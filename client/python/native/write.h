/* The calls that write by key. */
#ifndef CLIENT_PYTHON_NATIVE_WRITE_H
#define CLIENT_PYTHON_NATIVE_WRITE_H

#include "handle.h"

/* A NULL value deletes. */
int write_subscript(PyObject *self, PyObject *key, PyObject *value);
PyObject *write_append(struct handle *handle, PyObject *const *arguments, Py_ssize_t count);
PyObject *write_sync(struct handle *handle, PyObject *unused);

/* Takes a tuple of the Changes of rpkv/_changes.py, and returns their version. */
PyObject *write_changes(struct handle *handle, PyObject *tuple);

#endif
