/* The calls that read by key. */
#ifndef CLIENT_PYTHON_NATIVE_GET_H
#define CLIENT_PYTHON_NATIVE_GET_H

#include "handle.h"

PyObject *get_subscript(PyObject *self, PyObject *key);
int get_contains(PyObject *self, PyObject *key);
PyObject *get_or_default(struct handle *handle, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords);
PyObject *get_into(struct handle *handle, PyObject *const *arguments, Py_ssize_t count);

/* Takes a tuple of bytes. */
PyObject *get_items(struct handle *handle, PyObject *keys);

#endif
