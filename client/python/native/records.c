#include "records.h"

static PyObject *item_type;
static PyObject *event_type;

bool records_load(void)
{
	item_type = import_name("rpkv._records", "Item");
	event_type = import_name("rpkv._records", "Event");
	return item_type != NULL && event_type != NULL;
}

static PyObject *time_of(uint64_t ms)
{
	return ms == 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble((double)ms / 1000);
}

/* As tuple.__new__ would, since a named tuple's own constructor is Python code, and slower. */
static PyObject *make(PyObject *type, PyObject *arguments)
{
	if (arguments == NULL)
		return NULL;

	PyObject *record = PyTuple_Type.tp_new((PyTypeObject *)type, arguments, NULL);

	Py_DECREF(arguments);
	return record;
}

PyObject *record_item(PyObject *key, PyObject *value, const rpkv_item *item)
{
	return make(item_type,
	            Py_BuildValue("((NNKN))", key, value, (unsigned long long)item->version,
	                          time_of(item->expires_at_ms)));
}

PyObject *record_event(PyObject *key, PyObject *value, const rpkv_event *event)
{
	return make(event_type,
	            Py_BuildValue("((NNKNN))", key, value, (unsigned long long)event->position,
	                          time_of(event->expires_at_ms), PyBool_FromLong(event->more)));
}
