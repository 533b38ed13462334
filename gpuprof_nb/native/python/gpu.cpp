// The collector's GPU functions, for Python. Each may block, so each releases the GIL.
#include "bindings.hpp"

namespace gpuprof {
namespace {

template <class Call>
auto without_gil(Call&& call) {
    const WithoutGil released;
    return call();
}

PyObject* cupti_load(PyObject*, PyObject* args) {
    const char* path = nullptr;
    if (PyArg_ParseTuple(args, "y", &path) == 0) return nullptr;
    return PyLong_FromUnsignedLong(without_gil([&] { return gp_cupti_load(path); }));
}

PyObject* cupti_start(PyObject*, PyObject* args) {
    int features = 0;
    Py_ssize_t buffer_bytes = 0;
    if (PyArg_ParseTuple(args, "in", &features, &buffer_bytes) == 0) return nullptr;
    return PyLong_FromLong(without_gil([&] { return gp_cupti_start(features, static_cast<size_t>(buffer_bytes)); }));
}

PyObject* cupti_error(PyObject*, PyObject*) { return PyUnicode_DecodeFSDefault(gp_cupti_error()); }

PyObject* cupti_evict(PyObject*, PyObject*) {
    without_gil(gp_cupti_evict);
    Py_RETURN_NONE;
}

PyObject* cupti_stop(PyObject*, PyObject* args) {
    int how = 0;
    if (PyArg_ParseTuple(args, "i", &how) == 0) return nullptr;
    const GpCuptiOutcome outcome = without_gil([&] { return gp_cupti_stop(how); });
    return Py_BuildValue("KN", static_cast<unsigned long long>(outcome.dropped), PyBool_FromLong(outcome.finalized));
}

PyObject* drain_begin(PyObject*, PyObject*) { return PyBool_FromLong(without_gil(gp_drain_begin)); }

PyObject* drain_wait(PyObject*, PyObject* args) {
    long long timeout_ns = 0;
    if (PyArg_ParseTuple(args, "L", &timeout_ns) == 0) return nullptr;
    return PyLong_FromLong(without_gil([&] { return gp_drain_wait(timeout_ns); }));
}

PyObject* events_collect(PyObject*, PyObject* args) {
    long long timeout_ns = 0;
    if (PyArg_ParseTuple(args, "L", &timeout_ns) == 0) return nullptr;
    return PyLong_FromSize_t(without_gil([&] { return gp_events_collect(timeout_ns); }));
}

PyObject* events_release(PyObject*, PyObject*) {
    without_gil(gp_events_release);
    Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"cupti_load", cupti_load, METH_VARARGS, nullptr},        {"cupti_start", cupti_start, METH_VARARGS, nullptr},
    {"cupti_error", cupti_error, METH_NOARGS, nullptr},       {"cupti_evict", cupti_evict, METH_NOARGS, nullptr},
    {"cupti_stop", cupti_stop, METH_VARARGS, nullptr},        {"drain_begin", drain_begin, METH_NOARGS, nullptr},
    {"drain_wait", drain_wait, METH_VARARGS, nullptr},        {"events_collect", events_collect, METH_VARARGS, nullptr},
    {"events_release", events_release, METH_NOARGS, nullptr}, {},
};

}  // namespace

bool add_gpu(PyObject* module) { return PyModule_AddFunctions(module, functions) == 0; }

}  // namespace gpuprof
