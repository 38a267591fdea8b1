/* Python.h, which must come before every system header, and shorthands for its API. */
#ifndef CLIENT_PYTHON_NATIVE_INTERPRETER_H
#define CLIENT_PYTHON_NATIVE_INTERPRETER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "client/rpkv.h"

/* A method table has one pointer type for all calling conventions. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* PyVarObject_HEAD_INIT ends in a comma of its own, which clang-format cannot lay out. */
#define TYPE_HEAD .ob_base = {PyObject_HEAD_INIT(NULL) 0}

/* For one statement that touches no Python object. */
#define WITHOUT_GIL(statement)                                                                     \
	do {                                                                                       \
		PyThreadState *const saved_thread = PyEval_SaveThread();                           \
		statement;                                                                         \
		PyEval_RestoreThread(saved_thread);                                                \
	} while (0)

/* NULL also if an earlier one failed, so that several need only one check. */
static inline PyObject *import_name(const char *module_name, const char *name)
{
	PyObject *module = PyErr_Occurred() == NULL ? PyImport_ImportModule(module_name) : NULL;
	PyObject *object = module != NULL ? PyObject_GetAttrString(module, name) : NULL;

	Py_XDECREF(module);
	return object;
}

#endif
