#include "cursor.h"

#include "bytes.h"
#include "errors.h"
#include "records.h"

struct cursor {
	PyObject base;
	struct handle *handle;
	struct walk walk;
	uint64_t position;
	bool keys_only;
	bool has_ended;
};

/* The range points into the tuple's bytes. */
static bool read_range(PyObject *tuple, rpkv_range *range)
{
	const char *prefix, *from, *to;
	Py_ssize_t prefix_len, from_len, to_len;
	unsigned long long limit;

	if (!PyArg_ParseTuple(tuple, "y#y#z#K", &prefix, &prefix_len, &from, &from_len, &to,
	                      &to_len, &limit))
		return false;
	*range = (rpkv_range){
		.prefix = prefix,
		.prefix_len = (size_t)prefix_len,
		.from = from,
		.from_len = (size_t)from_len,
		.to = to,
		.to_len = (size_t)to_len,
		.limit = limit,
	};
	return true;
}

static bool begin_walk(struct cursor *cursor, const rpkv_range *range, bool is_ordered,
                       unsigned flags)
{
	struct handle *handle = cursor->handle;
	rpkv_cursor *opened = NULL;
	int status;

	if (!handle_enter(handle))
		return false;
	WITHOUT_GIL(status = is_ordered ? rpkv_cursor_open_range(handle->db, range, flags, &opened)
	                                : rpkv_cursor_open(handle->db, range->prefix,
	                                                   range->prefix_len, flags, &opened));
	if (status == RPKV_OK) {
		cursor->walk.cursor = opened;
		cursor->position = rpkv_cursor_position(opened);
		LIST_INSERT_HEAD(&handle->walks, &cursor->walk, entry);
	}
	handle_leave(handle);
	if (status != RPKV_OK)
		raise_status(status);
	return status == RPKV_OK;
}

PyObject *cursor_open(struct handle *handle, PyObject *arguments)
{
	PyObject *tuple;
	rpkv_range range;
	int is_ordered;
	unsigned flags;

	if (!PyArg_ParseTuple(arguments, "OpI", &tuple, &is_ordered, &flags) ||
	    !read_range(tuple, &range))
		return NULL;

	struct cursor *cursor = (struct cursor *)cursor_type.tp_alloc(&cursor_type, 0);

	if (cursor == NULL)
		return NULL;
	cursor->handle = (struct handle *)Py_NewRef(&handle->base);
	cursor->keys_only = flags & RPKV_CURSOR_KEYS_ONLY;
	if (begin_walk(cursor, &range, is_ordered, flags))
		return &cursor->base;
	Py_DECREF(&cursor->base);
	return NULL;
}

PyObject *cursor_delete_range(struct handle *handle, PyObject *tuple)
{
	rpkv_range range;
	uint64_t deleted = 0;
	int status;

	if (!read_range(tuple, &range) || !handle_enter(handle))
		return NULL;
	WITHOUT_GIL(status = rpkv_delete_range(handle->db, &range, &deleted));
	handle_leave(handle);
	return status == RPKV_OK ? PyLong_FromUnsignedLongLong(deleted) : raise_status(status);
}

/* Ends the turn. */
static PyObject *take_item(struct cursor *cursor)
{
	rpkv_item item = {0};
	PyObject *key = NULL;
	PyObject *value = NULL;
	int status;

	WITHOUT_GIL(status = rpkv_cursor_next(cursor->walk.cursor, &item));
	if (status == RPKV_OK || (status == RPKV_CORRUPT && item.key != NULL))
		key = bytes_new(item.key, item.key_len);
	if (status == RPKV_OK && key != NULL && !cursor->keys_only)
		value = bytes_new(item.value, item.value_len);
	if (status == RPKV_NOT_FOUND) {
		cursor->has_ended = true;
		handle_end_walk(&cursor->walk);
	}
	handle_leave(cursor->handle);
	if (status == RPKV_OK)
		return cursor->keys_only ? key : record_item(key, value, &item);
	return status == RPKV_NOT_FOUND ? NULL : raise_about_key(status, key);
}

static PyObject *next_item(PyObject *self)
{
	struct cursor *cursor = (struct cursor *)self;

	if (handle_take_turn(cursor->handle)) {
		if (cursor->walk.cursor != NULL)
			return take_item(cursor);
		handle_leave(cursor->handle);
	}
	/* A walk that was cut short must not pass for a whole one. */
	return cursor->has_ended
	               ? NULL
	               : raise_text(RPKV_INVALID,
	                            "the cursor or its store is closed, or came through a "
	                            "fork; begin the walk again");
}

static void end_walk(struct cursor *cursor)
{
	if (cursor->walk.cursor == NULL)
		return;
	if (handle_take_turn(cursor->handle)) {
		handle_end_walk(&cursor->walk);
		handle_leave(cursor->handle);
	} else {
		LIST_REMOVE(&cursor->walk, entry);
		cursor->walk.cursor = NULL;
	}
}

static PyObject *close_cursor(PyObject *self, PyObject *ignored)
{
	(void)ignored;
	end_walk((struct cursor *)self);
	Py_RETURN_NONE;
}

static PyObject *enter(PyObject *self, PyObject *unused)
{
	(void)unused;
	return Py_NewRef(self);
}

static PyObject *refuse_copy(PyObject *self, PyObject *unused)
{
	(void)self;
	(void)unused;
	return raise_text(RPKV_INVALID,
	                  "a cursor cannot be pickled or copied; pass its store, or a list");
}

static PyObject *position(PyObject *self, void *unused)
{
	(void)unused;
	return PyLong_FromUnsignedLongLong(((struct cursor *)self)->position);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
	Py_VISIT(((struct cursor *)self)->handle);
	return 0;
}

static void dealloc(PyObject *self)
{
	struct cursor *cursor = (struct cursor *)self;

	PyObject_GC_UnTrack(self);
	end_walk(cursor);
	Py_DECREF(&cursor->handle->base);
	Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
	{"close", close_cursor, METH_NOARGS,
         "close($self, /)\n--\n\nEnds the walk early, and frees what a snapshot holds."},
	{"__enter__", enter, METH_NOARGS, NULL},
	{"__exit__", close_cursor, METH_VARARGS, NULL},
	{"__reduce__", refuse_copy, METH_NOARGS, NULL},
	{"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
	{0},
};

static PyGetSetDef properties[] = {
	{"position", position, NULL, "Where follow() continues a snapshot; 0 without history.",
         NULL},
	{0},
};

PyTypeObject cursor_type = {
	TYPE_HEAD,
	.tp_name = "rpkv.Cursor",
	.tp_doc = "An iterator over a store. After a CorruptError it can go on.",
	.tp_basicsize = sizeof(struct cursor),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
	.tp_dealloc = dealloc,
	.tp_traverse = traverse,
	.tp_iter = PyObject_SelfIter,
	.tp_iternext = next_item,
	.tp_methods = methods,
	.tp_getset = properties,
};
