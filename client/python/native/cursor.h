/* Walking keys, and the ranges that select them. */
#ifndef CLIENT_PYTHON_NATIVE_CURSOR_H
#define CLIENT_PYTHON_NATIVE_CURSOR_H

#include "handle.h"

extern PyTypeObject cursor_type;

/* The arguments are a Range of rpkv/_ranges.py, whether it is in order, and the cursor's flags. */
PyObject *cursor_open(struct handle *handle, PyObject *arguments);

PyObject *cursor_delete_range(struct handle *handle, PyObject *tuple);

#endif
