/* The calls that change how a store or a handle works. */
#ifndef CLIENT_PYTHON_NATIVE_CONFIGURE_H
#define CLIENT_PYTHON_NATIVE_CONFIGURE_H

#include "handle.h"

PyObject *configure_history(struct handle *handle, PyObject *size);
PyObject *configure_growth(struct handle *handle, PyObject *size);
PyObject *configure_buffer(struct handle *handle, PyObject *buffer);

#endif
