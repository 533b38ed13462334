// The private spool's functions, for Python.
#include "bindings.hpp"

#include <array>

namespace gpuprof {
namespace {

PyObject* spool_start(PyObject*, PyObject* args) {
    GpSpoolPlan plan{};
    const char* python = nullptr;
    const char* code = nullptr;
    unsigned long long max_bytes = 0;
    unsigned long long file_bytes = 0;
    unsigned long long most_on_disk = 0;
    if (PyArg_ParseTuple(args, "ysysKKK", &plan.folder, &plan.facts, &python, &code, &max_bytes, &file_bytes,
                         &most_on_disk) == 0)
        return nullptr;
    const std::array<const char*, 5> command{python, "-P", "-c", code, nullptr};
    plan = {plan.folder, plan.facts, command.data(), max_bytes, file_bytes, most_on_disk};
    gp_spool_start(&plan);
    Py_RETURN_NONE;
}

PyObject* spool_stop(PyObject*, PyObject*) {
    GpSpoolOutcome outcome{};
    {
        const WithoutGil released;
        outcome = gp_spool_stop();
    }
    return Py_BuildValue("NiL", PyBool_FromLong(outcome.in_files), outcome.failure,
                         static_cast<long long>(outcome.held_back_ns));
}

PyObject* spool_unlock(PyObject*, PyObject*) {
    gp_spool_unlock();
    Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"spool_start", spool_start, METH_VARARGS, nullptr},
    {"spool_stop", spool_stop, METH_NOARGS, nullptr},
    {"spool_unlock", spool_unlock, METH_NOARGS, nullptr},
    {},
};

}  // namespace

bool add_spool(PyObject* module) { return PyModule_AddFunctions(module, functions) == 0; }

}  // namespace gpuprof
