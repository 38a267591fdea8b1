#include "write.h"

#include "bytes.h"
#include "errors.h"

typedef int put_call(rpkv *db, const void *key, size_t key_len, const void *value,
                     size_t value_len);

static int put_bytes(struct handle *handle, put_call *call, const struct bytes *key,
                     const struct bytes *value)
{
	int status;

	if (!handle_enter(handle))
		return RAISED;
	WITHOUT_GIL(status = call(handle->db, key->data, key->length, value->data, value->length));
	handle_leave(handle);
	if (status != RPKV_OK)
		raise_status(status);
	return status;
}

/* A value that changed under the `lending` call would be stored with a wrong checksum. */
static int put(struct handle *handle, PyObject *key_object, PyObject *value_object,
               put_call *copying, put_call *lending)
{
	struct bytes key;
	struct bytes value;
	int status = RAISED;

	if (!bytes_borrow(key_object, "a key", &key))
		return RAISED;
	if (bytes_borrow(value_object, "a value", &value)) {
		status = put_bytes(handle, value.is_frozen ? lending : copying, &key, &value);
		bytes_release(&value);
	}
	bytes_release(&key);
	return status;
}

static bool delete_key(struct handle *handle, PyObject *key_object)
{
	struct bytes key;
	int status = RPKV_INVALID;

	if (!bytes_borrow(key_object, "a key", &key))
		return false;
	if (handle_enter(handle)) {
		WITHOUT_GIL(status = rpkv_delete(handle->db, key.data, key.length));
		handle_leave(handle);
		if (status != RPKV_OK)
			raise_lookup(status, key_object);
	}
	bytes_release(&key);
	return status == RPKV_OK;
}

int write_subscript(PyObject *self, PyObject *key, PyObject *value)
{
	struct handle *handle = (struct handle *)self;
	const bool done = value != NULL
	                          ? put(handle, key, value, rpkv_put, rpkv_put_from) == RPKV_OK
	                          : delete_key(handle, key);

	return done ? 0 : -1;
}

/* The library's rule against holes in a log must also cover an append that never reached it. */
static bool append(struct handle *handle, PyObject *key, PyObject *value)
{
	if (handle->append_was_refused && !handle->is_closed) {
		raise_text(RPKV_INVALID,
		           "an earlier append failed, and this one would leave a hole; "
		           "call sync() to append again");
		return false;
	}

	const int status = put(handle, key, value, rpkv_append, rpkv_append_from);

	if (status == RAISED)
		handle->append_was_refused = true;
	return status == RPKV_OK;
}

PyObject *write_append(struct handle *handle, PyObject *const *arguments, Py_ssize_t count)
{
	if (count != 2)
		return raise_type("append() takes a key and a value");
	return append(handle, arguments[0], arguments[1]) ? Py_NewRef(Py_None) : NULL;
}

PyObject *write_sync(struct handle *handle, PyObject *unused)
{
	int status;

	(void)unused;
	if (!handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_sync(handle->db));
	if (status == RPKV_OK)
		handle->append_was_refused = false;
	handle_leave(handle);
	return none_or_raise(status);
}

static bool read_change(PyObject *tuple, rpkv_change *change)
{
	PyObject *key, *value;
	int condition;
	unsigned long long version, ttl_ms, expires_at_ms;

	if (!PyArg_ParseTuple(tuple, "SOiKKK", &key, &value, &condition, &version, &ttl_ms,
	                      &expires_at_ms))
		return false;
	*change = (rpkv_change){
		.kind = value == Py_None ? RPKV_DELETE : RPKV_PUT,
		.condition = (enum rpkv_condition)condition,
		.key = PyBytes_AS_STRING(key),
		.key_len = (size_t)PyBytes_GET_SIZE(key),
		.version = version,
		.ttl_ms = ttl_ms,
		.expires_at_ms = expires_at_ms,
	};
	if (value == Py_None)
		return true;
	change->value = PyBytes_AsString(value);
	if (change->value != NULL)
		change->value_len = (size_t)PyBytes_GET_SIZE(value);
	return change->value != NULL;
}

static PyObject *commit(struct handle *handle, PyObject *tuple, rpkv_change *changes)
{
	const Py_ssize_t count = PyTuple_GET_SIZE(tuple);
	uint64_t version = 0;
	int status;

	for (Py_ssize_t i = 0; i < count; i++)
		if (!read_change(PyTuple_GET_ITEM(tuple, i), &changes[i]))
			return NULL;
	if (!handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_write_from(handle->db, changes, (size_t)count, &version));
	handle_leave(handle);
	return status == RPKV_OK ? PyLong_FromUnsignedLongLong(version) : raise_status(status);
}

PyObject *write_changes(struct handle *handle, PyObject *tuple)
{
	const Py_ssize_t count = PyTuple_Size(tuple);

	if (count < 0)
		return NULL;

	rpkv_change *changes = PyMem_New(rpkv_change, (size_t)count);

	if (changes == NULL)
		return PyErr_NoMemory();

	PyObject *version = commit(handle, tuple, changes);

	PyMem_Free(changes);
	return version;
}
