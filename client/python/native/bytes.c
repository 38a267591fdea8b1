#include "bytes.h"

#include "errors.h"

/* A closed mmap, say, refuses with an exception of its own, which is no rpkv.Error. */
static bool export_view(PyObject *object, const char *role, Py_buffer *view)
{
	PyObject *type, *cause, *traceback;

	if (PyObject_GetBuffer(object, view, PyBUF_FULL_RO) == 0)
		return true;
	if (!PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_BufferError))
		return false;
	PyErr_Fetch(&type, &cause, &traceback);
	PyErr_NormalizeException(&type, &cause, &traceback);
	raise_text(RPKV_INVALID, "%s gives no access to its bytes: %S", role, cause);
	Py_XDECREF(type);
	Py_XDECREF(cause);
	Py_XDECREF(traceback);
	return false;
}

static bool get_view(PyObject *object, const char *role, Py_buffer *view)
{
	if (PyUnicode_Check(object)) {
		raise_type("%s must be bytes, not str; encode it first, as in text.encode()", role);
		return false;
	}
	if (!PyObject_CheckBuffer(object)) {
		raise_type("%s must be bytes or bytes-like, not %s; serialise it first", role,
		           Py_TYPE(object)->tp_name);
		return false;
	}
	return export_view(object, role, view);
}

/* Replaces a strided view by one of a copy, in the order of bytes(view). */
static bool gather(Py_buffer *view)
{
	PyObject *copy = PyBytes_FromStringAndSize(NULL, view->len);
	bool done = copy != NULL &&
	            PyBuffer_ToContiguous(PyBytes_AS_STRING(copy), view, view->len, 'C') == 0;

	PyBuffer_Release(view);
	done = done && PyObject_GetBuffer(copy, view, PyBUF_SIMPLE) == 0;
	Py_XDECREF(copy);
	return done;
}

bool bytes_borrow_buffer(PyObject *object, const char *role, struct bytes *bytes)
{
	if (!get_view(object, role, &bytes->view))
		return false;
	/* A read-only view does not count, since the memory may have a writable one too. */
	bytes->is_frozen = !PyBuffer_IsContiguous(&bytes->view, 'C');
	if (bytes->is_frozen && !gather(&bytes->view))
		return false;
	bytes->data = bytes->view.buf;
	bytes->length = (size_t)bytes->view.len;
	return true;
}

bool bytes_borrow_target(PyObject *object, Py_buffer *view)
{
	if (PyObject_CheckBuffer(object)) {
		if (!export_view(object, "the buffer", view))
			return false;
		if (!view->readonly && PyBuffer_IsContiguous(view, 'C'))
			return true;
		PyBuffer_Release(view);
	}
	raise_type("the buffer must be writable and contiguous, and this %s is not; "
	           "pass a bytearray, or the like",
	           Py_TYPE(object)->tp_name);
	return false;
}

PyObject *bytes_freeze(PyObject *object, const char *role)
{
	struct bytes bytes;

	if (PyBytes_CheckExact(object))
		return Py_NewRef(object);
	if (!bytes_borrow_buffer(object, role, &bytes))
		return NULL;

	PyObject *copy = bytes_new(bytes.data, bytes.length);

	bytes_release(&bytes);
	return copy;
}
