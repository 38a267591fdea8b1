#include "configure.h"

#include "bytes.h"
#include "errors.h"

static PyObject *set_size(struct handle *handle, int (*call)(rpkv *, uint64_t), PyObject *size)
{
	unsigned long long bytes;
	int status;

	if (!PyArg_Parse(size, "K", &bytes) || !handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = call(handle->db, bytes));
	handle_leave(handle);
	return none_or_raise(status);
}

PyObject *configure_history(struct handle *handle, PyObject *size)
{
	return set_size(handle, rpkv_keep_history, size);
}

PyObject *configure_growth(struct handle *handle, PyObject *size)
{
	return set_size(handle, rpkv_grow, size);
}

static PyObject *register_view(struct handle *handle, PyObject *view)
{
	const Py_buffer *memory = PyMemoryView_GET_BUFFER(view);
	int status;

	if (!handle_enter(handle))
		return NULL;
	/* First, so that memory is never registered without being held. */
	if (PyList_Append(handle->registered, view) != 0) {
		handle_leave(handle);
		return NULL;
	}
	WITHOUT_GIL(status = rpkv_register(handle->db, memory->buf, (size_t)memory->len));
	if (status != RPKV_OK)
		PySequence_DelItem(handle->registered, -1);
	handle_leave(handle);
	return none_or_raise(status);
}

PyObject *configure_buffer(struct handle *handle, PyObject *buffer)
{
	Py_buffer checked;

	if (!bytes_borrow_target(buffer, &checked))
		return NULL;
	PyBuffer_Release(&checked);

	/* While a view exists, the buffer can be neither freed nor resized. */
	PyObject *view = PyMemoryView_FromObject(buffer);

	if (view == NULL)
		return NULL;

	PyObject *result = register_view(handle, view);

	Py_DECREF(view);
	return result;
}
