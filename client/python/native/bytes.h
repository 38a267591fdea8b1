/* Borrowing the memory of bytes-like objects, so that it stays put while the GIL is released. */
#ifndef CLIENT_PYTHON_NATIVE_BYTES_H
#define CLIENT_PYTHON_NATIVE_BYTES_H

#include "interpreter.h"

struct bytes {
	const void *data;
	size_t length;
	bool is_frozen; /* no thread can change it, so the library need not copy it */
	Py_buffer view; /* its `obj` is NULL if there is nothing to release */
};

bool bytes_borrow_buffer(PyObject *object, const char *role, struct bytes *bytes);

/* The caller keeps `object` alive. `role` names it in a failure, as in "a key". */
static inline bool bytes_borrow(PyObject *object, const char *role, struct bytes *bytes)
{
	if (!PyBytes_CheckExact(object))
		return bytes_borrow_buffer(object, role, bytes);
	bytes->data = PyBytes_AS_STRING(object);
	bytes->length = (size_t)PyBytes_GET_SIZE(object);
	bytes->is_frozen = true;
	bytes->view.obj = NULL;
	return true;
}

static inline void bytes_release(struct bytes *bytes)
{
	if (bytes->view.obj != NULL)
		PyBuffer_Release(&bytes->view);
}

/* Writable and contiguous. End with PyBuffer_Release. */
bool bytes_borrow_target(PyObject *object, Py_buffer *view);

/* A new reference to a `bytes` with the object's present contents. */
PyObject *bytes_freeze(PyObject *object, const char *role);

static inline PyObject *bytes_new(const void *data, size_t length)
{
	return PyBytes_FromStringAndSize(data, (Py_ssize_t)length);
}

#endif
