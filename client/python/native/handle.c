#include "handle.h"

#include <pthread.h>

#include "errors.h"

static unsigned generation;

static void begin_child(void)
{
	generation++;
}

bool handles_watch_forks(void)
{
	if (pthread_atfork(NULL, NULL, begin_child) == 0)
		return true;
	PyErr_NoMemory();
	return false;
}

static rpkv_cursor *detach(struct walk *walk)
{
	rpkv_cursor *cursor = walk->cursor;

	LIST_REMOVE(walk, entry);
	walk->cursor = NULL;
	return cursor;
}

void handle_end_walk(struct walk *walk)
{
	if (walk->cursor == NULL)
		return;

	rpkv_cursor *cursor = detach(walk);

	WITHOUT_GIL(rpkv_cursor_close(cursor));
}

static void close_library_handle(struct handle *handle)
{
	while (!LIST_EMPTY(&handle->walks))
		handle_end_walk(LIST_FIRST(&handle->walks));
	WITHOUT_GIL(rpkv_follower_close(handle->follower); rpkv_close(handle->db));
	handle->follower = NULL;
	handle->db = NULL;
}

/* Leaves this thread with the turn. */
static void drop_inherited(struct handle *handle)
{
	/* The thread that had the turn is not in this process, and left its call half done. */
	if (handle->turn.is_taken) {
		while (!LIST_EMPTY(&handle->walks))
			detach(LIST_FIRST(&handle->walks));
		handle->follower = NULL;
		handle->db = NULL;
	}
	handle->generation = generation;
	turn_reset(&handle->turn);
	turn_take(&handle->turn);
	close_library_handle(handle);
}

bool handle_take_turn(struct handle *handle)
{
	if (handle->generation == generation)
		return turn_take(&handle->turn);
	drop_inherited(handle);
	return true;
}

static int open_library_handle(struct handle *handle, const char *address, bool create)
{
	rpkv_options options = handle->options;
	rpkv *db = NULL;
	int status;

	options.create = create;
	WITHOUT_GIL(status = rpkv_open(address, &options, &db));
	handle->db = db;
	return status;
}

static bool refuse_closed(void)
{
	raise_text(RPKV_INVALID, "the store is closed; open it again");
	return false;
}

/* Ends the turn if it fails. */
static bool open_again(struct handle *handle)
{
	if (handle->stays_here) {
		handle_leave(handle);
		raise_text(RPKV_INVALID,
		           "a %s belongs to the process that opened it; open another in this one",
		           handle->options.writer_name != NULL ? "store with a writer's name"
		                                               : "follower");
		return false;
	}

	const int status = open_library_handle(handle, handle->address, false);

	if (status == RPKV_OK)
		return true;
	handle_leave(handle);
	raise_text(status, "cannot open an inherited or unpickled store in this process: %s",
	           rpkv_errmsg());
	return false;
}

bool handle_enter(struct handle *handle)
{
	if (!handle_take_turn(handle))
		return refuse_closed();
	if (handle->is_closed) {
		handle_leave(handle);
		return refuse_closed();
	}
	return handle->db != NULL || open_again(handle);
}

static int text_or_null(PyObject *object, void *text)
{
	return object == Py_None || PyArg_Parse(object, "y", text);
}

/* The one argument is a Settings of rpkv/_settings.py, whose values are checked there. */
PyObject *handle_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	PyObject *settings;
	const char *address;
	unsigned long long pool_size, max_value;
	int method, wait, reads, require_power_loss, read_only, background_thread;

	(void)keywords;
	if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &settings) ||
	    !PyArg_ParseTuple(settings, "yO&O&O&O&O&KKiiiIppp", &address, text_or_null,
	                      &options.auth_file, text_or_null, &options.tls_ca_file, text_or_null,
	                      &options.tls_cert_file, text_or_null, &options.tls_key_file,
	                      text_or_null, &options.writer_name, &pool_size, &max_value, &method,
	                      &wait, &reads, &options.timeout_ms, &require_power_loss, &read_only,
	                      &background_thread))
		return NULL;
	options.pool_size = pool_size;
	options.max_value = max_value;
	options.method = (enum rpkv_method)method;
	options.wait = (enum rpkv_wait)wait;
	options.reads = (enum rpkv_reads)reads;
	options.require_power_loss = require_power_loss;
	options.read_only = read_only;
	options.background_thread = background_thread;

	struct handle *handle = (struct handle *)type->tp_alloc(type, 0);

	if (handle == NULL)
		return NULL;
	turn_reset(&handle->turn);
	handle->generation = generation;
	handle->stays_here = options.writer_name != NULL;
	handle->settings = Py_NewRef(settings);
	handle->address = address;
	handle->options = options;
	handle->registered = PyList_New(0);
	if (handle->registered != NULL)
		return &handle->base;
	Py_DECREF(&handle->base);
	return NULL;
}

PyObject *handle_open(struct handle *handle, PyObject *arguments)
{
	const char *address;
	int create;
	int status = RPKV_OK;

	if (!PyArg_ParseTuple(arguments, "yp", &address, &create))
		return NULL;
	if (handle_take_turn(handle)) {
		if (handle->db == NULL && !handle->is_closed)
			status = open_library_handle(handle, address, create);
		handle_leave(handle);
	}
	return none_or_raise(status);
}

static void close_handle(struct handle *handle)
{
	handle->is_closed = true;
	if (!handle_take_turn(handle))
		return;
	close_library_handle(handle);
	handle_leave(handle);
	/* Only now can no NIC reach them. */
	Py_CLEAR(handle->registered);
}

PyObject *handle_close(struct handle *handle, PyObject *unused)
{
	(void)unused;
	close_handle(handle);
	Py_RETURN_NONE;
}

PyObject *handle_is_closed(PyObject *self, void *unused)
{
	(void)unused;
	return PyBool_FromLong(((struct handle *)self)->is_closed);
}

void handle_dealloc(PyObject *self)
{
	struct handle *handle = (struct handle *)self;

	close_handle(handle);
	Py_DECREF(handle->settings);
	Py_TYPE(self)->tp_free(self);
}
