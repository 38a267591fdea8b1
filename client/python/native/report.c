#include "report.h"

#include "errors.h"

struct figure {
	const char *name;
	uint64_t value;
};

/* clang-format off */
#define FIGURE(field) {#field, figures.field}
/* clang-format on */

static PyObject *dict_of(const struct figure *figures, size_t count)
{
	PyObject *dict = PyDict_New();

	for (size_t i = 0; i < count && dict != NULL; i++) {
		PyObject *value = PyLong_FromUnsignedLongLong(figures[i].value);

		if (value == NULL || PyDict_SetItemString(dict, figures[i].name, value) != 0)
			Py_CLEAR(dict);
		Py_XDECREF(value);
	}
	return dict;
}

static bool read_stats(struct handle *handle, rpkv_store_stats *stats)
{
	int status;

	if (!handle_enter(handle))
		return false;
	WITHOUT_GIL(status = rpkv_stats(handle->db, stats, sizeof(*stats)));
	handle_leave(handle);
	if (status != RPKV_OK)
		raise_status(status);
	return status == RPKV_OK;
}

Py_ssize_t report_keys(PyObject *self)
{
	rpkv_store_stats stats;

	return read_stats((struct handle *)self, &stats) ? (Py_ssize_t)stats.keys : -1;
}

PyObject *report_stats(struct handle *handle, PyObject *unused)
{
	rpkv_store_stats figures;

	(void)unused;
	if (!read_stats(handle, &figures))
		return NULL;

	const struct figure named[] = {
		FIGURE(format),           FIGURE(medium),           FIGURE(survives_power_loss),
		FIGURE(offers_apm),       FIGURE(read_only),        FIGURE(connections),
		FIGURE(pool_bytes),       FIGURE(max_value),        FIGURE(keys),
		FIGURE(live_bytes),       FIGURE(free_bytes),       FIGURE(table_bytes),
		FIGURE(segments),         FIGURE(segment_bytes),    FIGURE(free_segments),
		FIGURE(client_leases),    FIGURE(cleaned_segments), FIGURE(cleaned_bytes),
		FIGURE(served_gets),      FIGURE(one_sided_gets),   FIGURE(cpu_ns),
		FIGURE(version_ceiling),  FIGURE(expired_until_ms), FIGURE(left_open),
		FIGURE(damaged_segments), FIGURE(order_bytes),      FIGURE(history_bytes),
		FIGURE(position),         FIGURE(oldest_position),  FIGURE(role),
		FIGURE(copies),
	};

	return dict_of(named, sizeof(named) / sizeof(*named));
}

PyObject *report_counters(struct handle *handle, PyObject *unused)
{
	rpkv_handle_counters figures;

	(void)unused;
	if (!handle_enter(handle))
		return NULL;
	rpkv_counters(handle->db, &figures, sizeof(figures));
	handle_leave(handle);

	const struct figure named[] = {
		FIGURE(embedded_writes),  FIGURE(apm_appends),    FIGURE(apm_puts),
		FIGURE(gpspm_writes),     FIGURE(gpspm_messages), FIGURE(embedded_gets),
		FIGURE(one_sided_gets),   FIGURE(served_gets),    FIGURE(work_requests),
		FIGURE(reconnects),       FIGURE(lease_changes),  FIGURE(lease_waits),
		FIGURE(read_round_trips),
	};

	return dict_of(named, sizeof(named) / sizeof(*named));
}
