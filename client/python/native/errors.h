/* Raising the exceptions of rpkv/_errors.py. Each function that raises returns NULL. */
#ifndef CLIENT_PYTHON_NATIVE_ERRORS_H
#define CLIENT_PYTHON_NATIVE_ERRORS_H

#include "interpreter.h"

/* In place of a status: the call failed outside the library, and its exception is set. */
#define RAISED (-1)

bool errors_load(void);

/* The library's last failure in this thread. */
PyObject *raise_status(int status);

/* The same, with the damaged key if it is known. Takes over the reference, which may be NULL. */
PyObject *raise_about_key(int status, PyObject *key);

/* KeyError for RPKV_NOT_FOUND, else as raise_status. */
PyObject *raise_lookup(int status, PyObject *key);

PyObject *raise_too_small(size_t needed, size_t capacity);

/* For an item of rpkv_read, which has a status but no message of its own. */
PyObject *raise_damaged(PyObject *key);

/* The formats are PyErr_Format's. */
PyObject *raise_text(int status, const char *format, ...);
PyObject *raise_type(const char *format, ...);

PyObject *none_or_raise(int status);

#endif
