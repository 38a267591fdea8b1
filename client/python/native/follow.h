/* The calls behind rpkv/_follower.py, which gives each follower a handle of its own. */
#ifndef CLIENT_PYTHON_NATIVE_FOLLOW_H
#define CLIENT_PYTHON_NATIVE_FOLLOW_H

#include "handle.h"

/* The arguments are a prefix and a position. Returns the position at which it begins. */
PyObject *follow_begin(struct handle *handle, PyObject *arguments);

/* Waits up to so many ms. Returns an Event or None, and the position to resume from. */
PyObject *follow_next(struct handle *handle, PyObject *wait);

PyObject *follow_descriptor(struct handle *handle, PyObject *unused);

#endif
