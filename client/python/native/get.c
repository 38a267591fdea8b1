#include "get.h"

#include "bytes.h"
#include "errors.h"
#include "records.h"

/* Returns a status, or RAISED. `value` may be NULL. */
static int get(struct handle *handle, PyObject *key_object, PyObject **value)
{
	struct bytes key;
	const void *data = NULL;
	size_t length = 0;
	int status = RAISED;

	if (!bytes_borrow(key_object, "a key", &key))
		return RAISED;
	if (handle_enter(handle)) {
		WITHOUT_GIL(status = rpkv_get(handle->db, key.data, key.length, &data, &length));
		if (status == RPKV_OK && value != NULL &&
		    (*value = bytes_new(data, length)) == NULL)
			status = RAISED;
		handle_leave(handle);
	}
	if (status != RPKV_OK && status != RPKV_NOT_FOUND && status != RAISED) {
		raise_about_key(status, bytes_new(key.data, key.length));
		status = RAISED;
	}
	bytes_release(&key);
	return status;
}

PyObject *get_subscript(PyObject *self, PyObject *key)
{
	PyObject *value = NULL;
	const int status = get((struct handle *)self, key, &value);

	return status == RPKV_NOT_FOUND ? raise_lookup(status, key) : value;
}

int get_contains(PyObject *self, PyObject *key)
{
	const int status = get((struct handle *)self, key, NULL);

	return status == RAISED ? -1 : status == RPKV_OK;
}

PyObject *get_or_default(struct handle *handle, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords)
{
	const Py_ssize_t named = keywords != NULL ? PyTuple_GET_SIZE(keywords) : 0;
	PyObject *value = NULL;

	if (count < 1 || count + named > 2 ||
	    (named > 0 &&
	     PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "default") != 0))
		return raise_type("get() takes a key, and perhaps a default");
	if (get(handle, arguments[0], &value) == RPKV_NOT_FOUND)
		return Py_NewRef(count + named == 2 ? arguments[1] : Py_None);
	return value;
}

static PyObject *fill(struct handle *handle, PyObject *key_object, const struct bytes *key,
                      const Py_buffer *target)
{
	const size_t capacity = (size_t)target->len;
	size_t length = 0;
	int status;

	if (!handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_get_into(handle->db, key->data, key->length, target->buf,
	                                   capacity, &length));
	handle_leave(handle);
	if (status == RPKV_INVALID && length > capacity)
		return raise_too_small(length, capacity);
	if (status == RPKV_CORRUPT)
		return raise_about_key(status, bytes_new(key->data, key->length));
	return status == RPKV_OK ? PyLong_FromSize_t(length) : raise_lookup(status, key_object);
}

PyObject *get_into(struct handle *handle, PyObject *const *arguments, Py_ssize_t count)
{
	struct bytes key;
	Py_buffer target;
	PyObject *length = NULL;

	if (count != 2)
		return raise_type("get_into() takes a key and a buffer");
	if (!bytes_borrow(arguments[0], "a key", &key))
		return NULL;
	if (bytes_borrow_target(arguments[1], &target)) {
		length = fill(handle, arguments[0], &key, &target);
		PyBuffer_Release(&target);
	}
	bytes_release(&key);
	return length;
}

/* Leaves each value that was found in `list`, and None for the other keys. */
static bool read_values(struct handle *handle, rpkv_item *items, PyObject *list)
{
	const Py_ssize_t count = PyList_GET_SIZE(list);
	bool has_memory = true;
	int status;

	if (!handle_enter(handle))
		return false;
	WITHOUT_GIL(status = rpkv_read(handle->db, items, (size_t)count));
	for (Py_ssize_t i = 0; i < count && status == RPKV_OK && has_memory; i++) {
		PyObject *value = items[i].status == RPKV_OK
		                          ? bytes_new(items[i].value, items[i].value_len)
		                          : Py_NewRef(Py_None);

		PyList_SET_ITEM(list, i, value);
		has_memory = value != NULL;
	}
	handle_leave(handle);
	if (status != RPKV_OK)
		raise_status(status);
	return status == RPKV_OK && has_memory;
}

static bool make_items(PyObject *keys, const rpkv_item *items, PyObject *list)
{
	for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
		PyObject *key = PyTuple_GET_ITEM(keys, i);

		if (items[i].status == RPKV_NOT_FOUND)
			continue;
		if (items[i].status != RPKV_OK) {
			raise_damaged(key);
			return false;
		}

		PyObject *item = record_item(Py_NewRef(key), PyList_GET_ITEM(list, i), &items[i]);

		PyList_SET_ITEM(list, i, item);
		if (item == NULL)
			return false;
	}
	return true;
}

static bool name_keys(PyObject *keys, rpkv_item *items)
{
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); i++) {
		char *key;
		Py_ssize_t length;

		if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(keys, i), &key, &length) != 0)
			return false;
		items[i].key = key;
		items[i].key_len = (size_t)length;
	}
	return true;
}

PyObject *get_items(struct handle *handle, PyObject *keys)
{
	const Py_ssize_t count = PyTuple_Size(keys);
	PyObject *list = count >= 0 ? PyList_New(count) : NULL;

	if (list == NULL)
		return NULL;

	rpkv_item *items = PyMem_Calloc((size_t)count, sizeof(*items));

	if (items == NULL)
		PyErr_NoMemory();
	if (items == NULL || !name_keys(keys, items) || !read_values(handle, items, list) ||
	    !make_items(keys, items, list))
		Py_CLEAR(list);
	PyMem_Free(items);
	return list;
}
