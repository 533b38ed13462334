// The collector's counters, forwarders and log, for Python.
#include "bindings.hpp"
#include "span_log.hpp"

namespace gpuprof {
namespace {

template <int (*kFunction)(int)>
PyObject* with_number(PyObject*, PyObject* args) {
    int number = 0;
    if (PyArg_ParseTuple(args, "i", &number) == 0) return nullptr;
    return PyLong_FromLong(kFunction(number));
}

template <void (*kFunction)()>
PyObject* with_nothing(PyObject*, PyObject*) {
    kFunction();
    Py_RETURN_NONE;
}

int forward_start(int forwarder) {
    gp_forward_start(forwarder);
    return 0;
}

int read_totals(int edge) {
    gp_counters_read(0, edge);
    return 0;
}

void wait_without_gil(void (*wait)()) {
    if (PyGILState_Check() == 0) return wait();
    const WithoutGil released;
    wait();
}

void echo_start() { gp_echo_start(wait_without_gil); }

PyObject* perf_event_works(PyObject*, PyObject* args) {
    unsigned type = 0;
    unsigned long long config = 0;
    if (PyArg_ParseTuple(args, "IK", &type, &config) == 0) return nullptr;
    return PyLong_FromLong(gp_perf_event_works(type, config));
}

PyObject* add_perf_event(PyObject*, PyObject* args) {
    PyObject* name = nullptr;
    unsigned type = 0;
    unsigned long long config = 0;
    if (PyArg_ParseTuple(args, "UIK", &name, &type, &config) == 0) return nullptr;
    gp_counters_add_perf_event(span_log::intern(name), type, config);
    Py_RETURN_NONE;
}

PyObject* log_counter(PyObject*, PyObject* args) {
    unsigned span = 0;
    int edge = 0;
    PyObject* name = nullptr;
    double value = 0;
    if (PyArg_ParseTuple(args, "IiUd", &span, &edge, &name, &value) == 0) return nullptr;
    gp_log_counter(span, edge, span_log::intern(name), value);
    Py_RETURN_NONE;
}

PyObject* log_gauge(PyObject*, PyObject* args) {
    PyObject* name = nullptr;
    int device = 0;
    double value = 0;
    if (PyArg_ParseTuple(args, "Uid", &name, &device, &value) == 0) return nullptr;
    gp_log_gauge(span_log::intern(name), device, value);
    Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"counters_enable", with_number<gp_counters_enable>, METH_VARARGS, nullptr},
    {"counters_stop", with_nothing<gp_counters_stop>, METH_NOARGS, nullptr},
    {"read_totals", with_number<read_totals>, METH_VARARGS, nullptr},
    {"perf_event_works", perf_event_works, METH_VARARGS, nullptr},
    {"add_perf_event", add_perf_event, METH_VARARGS, nullptr},
    {"log_counter", log_counter, METH_VARARGS, nullptr},
    {"log_gauge", log_gauge, METH_VARARGS, nullptr},
    {"discount_this_thread", with_nothing<gp_discount_this_thread>, METH_NOARGS, nullptr},
    {"forward_start", with_number<forward_start>, METH_VARARGS, nullptr},
    {"forward_stop", with_number<gp_forward_stop>, METH_VARARGS, nullptr},
    {"echo_start", with_nothing<echo_start>, METH_NOARGS, nullptr},
    {},
};

}  // namespace

bool add_counters(PyObject* module) { return PyModule_AddFunctions(module, functions) == 0; }

}  // namespace gpuprof
