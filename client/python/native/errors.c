#include "errors.h"

static PyObject *of_status;
static PyObject *too_small;
static PyObject *argument_type_error;

bool errors_load(void)
{
	of_status = import_name("rpkv._errors", "of_status");
	too_small = import_name("rpkv._errors", "too_small");
	argument_type_error = import_name("rpkv._errors", "ArgumentTypeError");
	return of_status != NULL && too_small != NULL && argument_type_error != NULL;
}

static PyObject *raise_made(PyObject *error)
{
	if (error != NULL)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

static PyObject *raise_message(int status, PyObject *message, PyObject *key)
{
	if (message == NULL)
		return NULL;
	return raise_made(PyObject_CallFunction(of_status, "iNO", status, message,
	                                        key != NULL ? key : Py_None));
}

PyObject *raise_about_key(int status, PyObject *key)
{
	raise_message(status, PyUnicode_FromFormat("%s", rpkv_errmsg()), key);
	Py_XDECREF(key);
	return NULL;
}

PyObject *raise_status(int status)
{
	return raise_about_key(status, NULL);
}

PyObject *raise_lookup(int status, PyObject *key)
{
	if (status != RPKV_NOT_FOUND)
		return raise_status(status);
	return raise_made(PyObject_CallOneArg(PyExc_KeyError, key));
}

PyObject *raise_too_small(size_t needed, size_t capacity)
{
	return raise_made(
		PyObject_CallFunction(too_small, "nn", (Py_ssize_t)needed, (Py_ssize_t)capacity));
}

PyObject *raise_damaged(PyObject *key)
{
	return raise_message(
		RPKV_CORRUPT,
		PyUnicode_FromFormat("the record of %R is damaged; put or delete that key", key),
		key);
}

PyObject *raise_text(int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	PyObject *message = PyUnicode_FromFormatV(format, arguments);

	va_end(arguments);
	return raise_message(status, message, NULL);
}

PyObject *raise_type(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	PyErr_FormatV(argument_type_error, format, arguments);
	va_end(arguments);
	return NULL;
}

PyObject *none_or_raise(int status)
{
	return status == RPKV_OK ? Py_NewRef(Py_None) : raise_status(status);
}
