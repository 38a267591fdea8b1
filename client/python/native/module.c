/* rpkv._native: the base class of rpkv.Store, with the calls whose speed matters. */
#include "bytes.h"
#include "configure.h"
#include "cursor.h"
#include "errors.h"
#include "follow.h"
#include "get.h"
#include "records.h"
#include "report.h"
#include "write.h"

static PyMethodDef handle_methods[] = {
	{"get", METHOD(get_or_default), METH_FASTCALL | METH_KEYWORDS,
         "get($self, key, /, default=None)\n--\n\nThe key's value, or the default."},
	{"get_into", METHOD(get_into), METH_FASTCALL,
         "get_into($self, key, buffer, /)\n--\n\n"
         "Gets the value into the buffer, all of which it may overwrite, and returns its length."},
	{"append", METHOD(write_append), METH_FASTCALL,
         "append($self, key, value, /)\n--\n\n"
         "A put that is durable at once, and that others see within 100 ms or by their sync()."},
	{"sync", METHOD(write_sync), METH_NOARGS,
         "sync($self, /)\n--\n\n"
         "Makes every acknowledged append visible, and allows appends after one that failed."},
	{"register", METHOD(configure_buffer), METH_O,
         "register($self, buffer, /)\n--\n\n"
         "Lets the NIC reach the buffer until the store closes, so that get_into() copies "
         "nothing."},
	{"stats", METHOD(report_stats), METH_NOARGS,
         "stats($self, /)\n--\n\nThe numbers of rpkv_store_stats, by name."},
	{"counters", METHOD(report_counters), METH_NOARGS,
         "counters($self, /)\n--\n\nWhat this handle has done, by the path that it took."},
	{"close", METHOD(handle_close), METH_NOARGS,
         "close($self, /)\n--\n\nCloses the handle and its cursors, after any call under way."},
	{"_open", METHOD(handle_open), METH_VARARGS, NULL},
	{"_read", METHOD(get_items), METH_O, NULL},
	{"_write", METHOD(write_changes), METH_O, NULL},
	{"_cursor", METHOD(cursor_open), METH_VARARGS, NULL},
	{"_delete_range", METHOD(cursor_delete_range), METH_O, NULL},
	{"_keep_history", METHOD(configure_history), METH_O, NULL},
	{"_grow", METHOD(configure_growth), METH_O, NULL},
	{"_follow", METHOD(follow_begin), METH_VARARGS, NULL},
	{"_next_change", METHOD(follow_next), METH_O, NULL},
	{"_descriptor", METHOD(follow_descriptor), METH_NOARGS, NULL},
	{0},
};

static PyGetSetDef handle_properties[] = {
	{"closed", handle_is_closed, NULL, "Whether close() was called.", NULL},
	{0},
};

static PyMappingMethods handle_mapping = {
	.mp_length = report_keys,
	.mp_subscript = get_subscript,
	.mp_ass_subscript = write_subscript,
};

static PySequenceMethods handle_sequence = {.sq_contains = get_contains};

static PyTypeObject handle_type = {
	TYPE_HEAD,
	.tp_name = "rpkv._native.Handle",
	.tp_basicsize = sizeof(struct handle),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.tp_new = handle_new,
	.tp_dealloc = handle_dealloc,
	.tp_as_mapping = &handle_mapping,
	.tp_as_sequence = &handle_sequence,
	.tp_methods = handle_methods,
	.tp_getset = handle_properties,
};

static PyObject *freeze(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
	(void)module;
	if (count != 2)
		return raise_type("freeze() takes an object and its role");

	const char *role = PyUnicode_AsUTF8(arguments[1]);

	return role != NULL ? bytes_freeze(arguments[0], role) : NULL;
}

static PyMethodDef functions[] = {
	{"freeze", METHOD(freeze), METH_FASTCALL, NULL},
	{0},
};

static PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "rpkv._native",
	.m_size = -1,
	.m_methods = functions,
};

static bool add_names(PyObject *module)
{
	return PyModule_AddType(module, &handle_type) == 0 &&
	       PyModule_AddType(module, &cursor_type) == 0 &&
	       PyModule_AddStringConstant(module, "VERSION", rpkv_version()) == 0 &&
	       PyModule_AddIntConstant(module, "MAX_KEY", RPKV_MAX_KEY) == 0 &&
	       PyModule_AddIntConstant(module, "MAX_BATCH", RPKV_MAX_BATCH) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	if (!errors_load() || !records_load() || !handles_watch_forks())
		return NULL;

	PyObject *module = PyModule_Create(&definition);

	if (module != NULL && !add_names(module))
		Py_CLEAR(module);
	return module;
}
