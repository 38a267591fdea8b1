#include "follow.h"

#include "bytes.h"
#include "errors.h"
#include "records.h"

PyObject *follow_begin(struct handle *handle, PyObject *arguments)
{
	const char *prefix;
	Py_ssize_t length;
	unsigned long long position;
	rpkv_follower *follower = NULL;
	int status;

	if (!PyArg_ParseTuple(arguments, "y#K", &prefix, &length, &position) ||
	    !handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_follow(handle->db, prefix, (size_t)length, position, &follower));
	if (status == RPKV_OK) {
		handle->follower = follower;
		handle->stays_here = true;
		position = rpkv_follower_position(follower);
	}
	handle_leave(handle);
	return status == RPKV_OK ? PyLong_FromUnsignedLongLong(position) : raise_status(status);
}

PyObject *follow_next(struct handle *handle, PyObject *wait)
{
	rpkv_event event = {0};
	PyObject *key = NULL;
	PyObject *value = NULL;
	int wait_ms;
	int status;

	if (!PyArg_Parse(wait, "i", &wait_ms) || !handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_follower_next(handle->follower, wait_ms, &event));

	const unsigned long long position = rpkv_follower_position(handle->follower);

	if (status == RPKV_OK || (status == RPKV_CORRUPT && event.key != NULL))
		key = bytes_new(event.key, event.key_len);
	if (status == RPKV_OK && key != NULL)
		value = event.deleted ? Py_NewRef(Py_None)
		                      : bytes_new(event.value, event.value_len);
	handle_leave(handle);
	if (status == RPKV_AGAIN)
		return Py_BuildValue("OK", Py_None, position);
	if (status != RPKV_OK)
		return raise_about_key(status, key);
	return Py_BuildValue("NK", record_event(key, value, &event), position);
}

PyObject *follow_descriptor(struct handle *handle, PyObject *unused)
{
	(void)unused;
	if (!handle_enter(handle))
		return NULL;

	const int descriptor = rpkv_fd(handle->db);

	handle_leave(handle);
	return descriptor >= 0 ? PyLong_FromLong(descriptor) : raise_status(RPKV_IO);
}
