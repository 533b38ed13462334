// Regions and the other annotations. The open ones form a chain in a context variable,
// so each thread and each asyncio task has its own, and a new task starts inside its creator's.
#include "bindings.hpp"

#include <atomic>
#include <cstring>

#include "support.hpp"

namespace gpuprof {
namespace {

// What the user holds: one may be entered many times, and by several threads at once.
struct Span {
    PyObject_HEAD
    PyObject* label;
    PyObject* detail;  // null, or (pattern or direction, dtype, flops, bytes)
    int kind;
};

// One entry into a span.
struct Scope {
    PyObject_HEAD
    Scope* parent;
    PyObject* span;  // null if it came from push_region
    uint32_t id;
    uint32_t recording;
    bool open;
};

struct KnownScope {
    uint32_t recording;
    uint64_t thread_state;
    uint64_t context_version;
    uint32_t id;
};

PyTypeObject* span_type = nullptr;
PyTypeObject* scope_type = nullptr;
PyObject* innermost = nullptr;      // the context variable
PyObject* label_ids = nullptr;      // spares each entry the collector's lock
PyObject* stream_reader = nullptr;  // null unless CUDA events are on
PyObject* decorator = nullptr;
PyObject* label_checker = nullptr;
PyThreadState* recording_thread = nullptr;
std::atomic<uint32_t> recording_thread_span{0};
thread_local KnownScope known_scope{};

Scope* first_open(Scope* scope) {
    const uint32_t recording = gp_recording();
    while (scope != nullptr && scope->recording == recording && !scope->open) scope = scope->parent;
    return scope != nullptr && scope->recording == recording ? scope : nullptr;
}

uint32_t id_of(const Scope* scope) { return scope != nullptr ? scope->id : 0; }

// Borrowed: the context keeps it alive.
Scope* current_scope() {
    PyObject* value = nullptr;
    if (PyContextVar_Get(innermost, nullptr, &value) != 0) PyErr_Clear();
    Py_XDECREF(value);
    return value != nullptr && Py_TYPE(value) == scope_type ? first_open(reinterpret_cast<Scope*>(value)) : nullptr;
}

// PyContextVar_Get changes a reference count, which needs the GIL. Traversing a context only reads,
// and no other thread can change one that this thread has entered.
int find_scope(PyObject* object, void* found) {
    PyTypeObject* type = Py_TYPE(object);
    if (type == scope_type) {
        *static_cast<Scope**>(found) = reinterpret_cast<Scope*>(object);
        return 1;
    }
    const bool holds_variables =
        (type->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 && std::strstr(type->tp_name, "hamt") != nullptr;
    return holds_variables && type->tp_traverse != nullptr ? type->tp_traverse(object, find_scope, found) : 0;
}

void set_current(Scope* scope) {
    const uint32_t id = id_of(scope);
    PyObject* token = PyContextVar_Set(innermost, scope != nullptr ? reinterpret_cast<PyObject*>(scope) : Py_None);
    if (token == nullptr) PyErr_Clear();
    Py_XDECREF(token);
    PyThreadState* thread = PyThreadState_Get();
    known_scope = {gp_recording(), thread->id, thread->context_ver, id};
    if (thread == recording_thread) recording_thread_span.store(id, std::memory_order_relaxed);
}

uint32_t intern(PyObject* text) {
    if (PyObject* known = PyDict_GetItem(label_ids, text)) return static_cast<uint32_t>(PyLong_AsUnsignedLong(known));
    PyObject* utf8 = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    const uint32_t id =
        utf8 != nullptr ? gp_intern(PyBytes_AS_STRING(utf8), static_cast<size_t>(PyBytes_GET_SIZE(utf8))) : 0;
    PyObject* number = PyLong_FromUnsignedLong(id);
    if (utf8 == nullptr || number == nullptr || PyDict_SetItem(label_ids, text, number) != 0) PyErr_Clear();
    Py_XDECREF(utf8);
    Py_XDECREF(number);
    return id;
}

// False if the user interrupted the Python code that names the stream.
bool record_event(void (*record)(uint32_t, void*), uint32_t id) {
    if (stream_reader == nullptr || gp_events_usable() == 0) return true;
    PyObject* reader = Py_NewRef(stream_reader);
    PyObject* handle = PyObject_CallNoArgs(reader);
    Py_DECREF(reader);
    void* stream = handle != nullptr ? PyLong_AsVoidPtr(handle) : nullptr;
    Py_XDECREF(handle);
    if (PyErr_Occurred() != nullptr) {
        if (PyErr_ExceptionMatches(PyExc_Exception) == 0) return false;
        PyErr_Clear();
        return true;
    }
    const WithoutGil released;
    record(id, stream);
    return true;
}

bool timed_by_events(int kind) { return kind != GP_SECTION && kind != GP_MARK && kind != GP_FENCE; }

// Returns the new span's id, or 0 with an exception set.
uint32_t begin(int kind, PyObject* label, uint32_t parent) {
    GpRecord record{};
    record.kind = GP_SPAN_BEGIN;
    record.variant = static_cast<uint8_t>(kind);
    record.name = intern(label);
    record.stack = read_origin().stack;
    record.span = parent;
    const uint32_t id = gp_new_span();
    record.a = id;
    if (timed_by_events(kind) && !record_event(gp_events_begin, id)) return 0;
    record.start_ns = gp_now_ns();
    gp_append(&record);
    return id;
}

bool end(uint32_t id, bool left_open) {
    GpRecord record{};
    record.start_ns = gp_now_ns();
    record.kind = GP_SPAN_END;
    record.variant = left_open ? 1 : 0;
    record.span = id;
    gp_append(&record);
    return record_event(gp_events_end, id);
}

uint32_t enter(int kind, PyObject* label, PyObject* span) {
    Scope* scope = PyObject_New(Scope, scope_type);
    if (scope == nullptr) return 0;
    scope->parent = current_scope();
    Py_XINCREF(scope->parent);
    scope->span = Py_XNewRef(span);
    scope->recording = gp_recording();
    scope->open = true;
    const uint32_t id = scope->id = begin(kind, label, id_of(scope->parent));
    if (id != 0) set_current(scope);
    Py_DECREF(scope);
    return id;
}

// Generators can close spans out of order, so those inside it stay open, unless only pushed.
bool leave(Scope* top, Scope* closing) {
    bool uninterrupted = true;
    Py_INCREF(top);
    for (Scope* inner = top; inner != closing; inner = inner->parent) {
        if (!inner->open || inner->span != nullptr) continue;
        inner->open = false;
        uninterrupted = uninterrupted && end(inner->id, true);
    }
    closing->open = false;
    uninterrupted = uninterrupted && end(closing->id, false);
    if (uninterrupted) set_current(first_open(top));
    Py_DECREF(top);
    return uninterrupted;
}

void log_detail(uint32_t id, PyObject* detail) {
    GpRecord record{};
    record.kind = GP_SPAN_DETAIL;
    record.span = id;
    record.name = intern(PyTuple_GET_ITEM(detail, 0));
    record.stack = intern(PyTuple_GET_ITEM(detail, 1));
    record.a = bits_of(PyFloat_AS_DOUBLE(PyTuple_GET_ITEM(detail, 2)));
    record.b = bits_of(PyFloat_AS_DOUBLE(PyTuple_GET_ITEM(detail, 3)));
    gp_append(&record);
}

PyObject* span_enter(PyObject* self, PyObject*) {
    if (gp_recording() != 0) {
        const Span& span = *reinterpret_cast<Span*>(self);
        const uint32_t id = enter(span.kind, span.label, self);
        if (id == 0) return nullptr;
        if (span.detail != nullptr) log_detail(id, span.detail);
    }
    return Py_NewRef(self);
}

PyObject* span_exit(PyObject* self, PyObject* const*, Py_ssize_t) {
    if (gp_recording() == 0) Py_RETURN_NONE;
    Scope* top = current_scope();
    Scope* own = top;
    while (own != nullptr && own->span != self) own = first_open(own->parent);
    // It has no scope if it was entered before the recording.
    if (own != nullptr && !leave(top, own)) return nullptr;
    Py_RETURN_NONE;
}

PyObject* span_decorate(PyObject* self, PyObject* args, PyObject*) {
    PyObject* function = nullptr;
    if (PyArg_ParseTuple(args, "O", &function) == 0) return nullptr;
    return PyObject_CallFunctionObjArgs(decorator, self, function, nullptr);
}

template <class Object>
void dealloc(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    auto& object = *reinterpret_cast<Object*>(self);
    if constexpr (std::is_same_v<Object, Span>) {
        Py_XDECREF(object.label);
        Py_XDECREF(object.detail);
    } else {
        Py_XDECREF(object.span);
        // A loop, as a million pushes that were never popped would overflow the stack.
        Scope* parent = object.parent;
        while (parent != nullptr && Py_REFCNT(parent) == 1) {
            Scope* last = parent;
            parent = last->parent;
            last->parent = nullptr;
            Py_DECREF(last);
        }
        Py_XDECREF(parent);
    }
    PyObject_Free(self);
    Py_DECREF(type);
}

// A new reference to the one argument, `label`, as an exact str.
PyObject* label_argument(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    const Py_ssize_t named = keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named != 1 ||
        (named == 1 && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "label") != 0)) {
        PyErr_SetString(PyExc_TypeError, "expected one argument, the label");
        return nullptr;
    }
    return PyUnicode_CheckExact(args[0]) ? Py_NewRef(args[0]) : PyObject_CallOneArg(label_checker, args[0]);
}

// Steals both references.
PyObject* new_span(int kind, PyObject* label, PyObject* detail) {
    Span* span = label != nullptr ? PyObject_New(Span, span_type) : nullptr;
    if (span == nullptr) {
        Py_XDECREF(label);
        Py_XDECREF(detail);
        return nullptr;
    }
    span->label = label;
    span->detail = detail;
    span->kind = kind;
    return reinterpret_cast<PyObject*>(span);
}

template <GpSpanKind kKind>
PyObject* plain_span(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    return new_span(kKind, label_argument(args, count, keywords), nullptr);
}

PyObject* detailed_span(PyObject*, PyObject* args) {
    int kind = 0;
    PyObject* label = nullptr;
    PyObject* pattern = nullptr;
    PyObject* dtype = nullptr;
    double flops = 0;
    double bytes = 0;
    if (PyArg_ParseTuple(args, "iUUUdd", &kind, &label, &pattern, &dtype, &flops, &bytes) == 0) return nullptr;
    PyObject* detail = Py_BuildValue("OOdd", pattern, dtype, flops, bytes);
    return detail != nullptr ? new_span(kind, Py_NewRef(label), detail) : nullptr;
}

PyObject* push_region(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    PyObject* label = label_argument(args, count, keywords);
    if (label == nullptr) return nullptr;
    const bool entered = gp_recording() == 0 || enter(GP_REGION, label, nullptr) != 0;
    Py_DECREF(label);
    return entered ? Py_NewRef(Py_None) : nullptr;
}

PyObject* pop_region(PyObject*, PyObject*) {
    if (gp_recording() == 0) Py_RETURN_NONE;
    Scope* top = current_scope();
    if (top != nullptr && top->span == nullptr) return leave(top, top) ? Py_NewRef(Py_None) : nullptr;
    const GpRecord record{GP_EXTRA_POP, 0, 0, 0, read_origin().stack, id_of(top), gp_now_ns(), 0, 0, 0};
    gp_append(&record);
    Py_RETURN_NONE;
}

// A span off the chain, which nothing nests in. A token names its recording too.
PyObject* open_span(PyObject*, PyObject* args) {
    int kind = 0;
    PyObject* label = nullptr;
    if (PyArg_ParseTuple(args, "iU", &kind, &label) == 0) return nullptr;
    const uint64_t recording = gp_recording();
    if (recording == 0) return PyLong_FromLong(0);
    const uint32_t id = begin(kind, label, kind == GP_MARK ? id_of(current_scope()) : 0);
    return id != 0 ? PyLong_FromUnsignedLongLong(recording << 32U | id) : nullptr;
}

PyObject* close_span(PyObject*, PyObject* argument) {
    const uint64_t token = PyLong_AsUnsignedLongLong(argument);
    if (PyErr_Occurred() != nullptr) return nullptr;
    if (token != 0 && token >> 32U == gp_recording() && !end(static_cast<uint32_t>(token), false)) return nullptr;
    Py_RETURN_NONE;
}

PyObject* log_flops(PyObject*, PyObject* argument) {
    const double flops = PyFloat_AsDouble(argument);
    if (PyErr_Occurred() != nullptr) return nullptr;
    const GpRecord record{GP_FLOPS, 0, 0, 0, 0, id_of(current_scope()), gp_now_ns(), 0, bits_of(flops), 0};
    gp_append(&record);
    Py_RETURN_NONE;
}

PyObject* set_stream_reader(PyObject*, PyObject* reader) {
    Py_XSETREF(stream_reader, reader != Py_None ? Py_NewRef(reader) : nullptr);
    Py_RETURN_NONE;
}

PyObject* set_span_helpers(PyObject*, PyObject* args) {
    PyObject* decorate = nullptr;
    PyObject* check = nullptr;
    if (PyArg_ParseTuple(args, "OO", &decorate, &check) == 0) return nullptr;
    Py_XSETREF(decorator, Py_NewRef(decorate));
    Py_XSETREF(label_checker, Py_NewRef(check));
    Py_RETURN_NONE;
}

constexpr int kTakesLabel = METH_FASTCALL | METH_KEYWORDS;

PyMethodDef functions[] = {
    {"region", as_method(plain_span<GP_REGION>), kTakesLabel,
     "region(label)\n--\n\nName a part of the program: a `with` block or a decorator. Regions nest."},
    {"stage", as_method(plain_span<GP_STAGE>), kTakesLabel,
     "stage(label)\n--\n\nName a main phase of the program, as PETSc's stages do: a `with` block or a decorator."},
    {"push_region", as_method(push_region), kTakesLabel,
     "push_region(label)\n--\n\nOpen a region that `pop_region` closes."},
    {"pop_region", pop_region, METH_NOARGS, "pop_region()\n--\n\nClose the region that was pushed last."},
    {"detailed_span", detailed_span, METH_VARARGS, nullptr},
    {"open_span", open_span, METH_VARARGS, nullptr},
    {"close_span", close_span, METH_O, nullptr},
    {"log_flops", log_flops, METH_O, nullptr},
    {"set_stream_reader", set_stream_reader, METH_O, nullptr},
    {"set_span_helpers", set_span_helpers, METH_VARARGS, nullptr},
    {},
};

PyMethodDef span_methods[] = {
    {"__enter__", span_enter, METH_NOARGS, nullptr},
    {"__exit__", as_method(span_exit), METH_FASTCALL, nullptr},
    {},
};

PyTypeObject* make_type(const char* name, int size, PyType_Slot* slots) {
    PyType_Spec spec{name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                     slots};
    return reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
}

}  // namespace

void spans::start() {
    PyDict_Clear(label_ids);
    recording_thread = PyThreadState_Get();
    recording_thread_span = 0;
}

uint32_t spans::own(PyThreadState* thread) {
    KnownScope& known = known_scope;
    const uint32_t recording = gp_recording();
    if (known.recording != recording || known.thread_state != thread->id ||
        known.context_version != thread->context_ver) {
        Scope* found = nullptr;
        if (thread->context != nullptr)
            Py_TYPE(thread->context)->tp_traverse(thread->context, find_scope, static_cast<void*>(&found));
        known = {recording, thread->id, thread->context_ver, id_of(first_open(found))};
    }
    return known.id;
}

uint32_t spans::of_recording_thread() { return recording_thread_span.load(std::memory_order_relaxed); }

bool add_spans(PyObject* module) {
    PyType_Slot span_slots[] = {{Py_tp_dealloc, as_slot(dealloc<Span>)},
                                {Py_tp_call, as_slot(span_decorate)},
                                {Py_tp_methods, span_methods},
                                {}};
    PyType_Slot scope_slots[] = {{Py_tp_dealloc, as_slot(dealloc<Scope>)}, {}};
    span_type = make_type("gpuprof_nb.Span", sizeof(Span), span_slots);
    scope_type = make_type("gpuprof_nb.Scope", sizeof(Scope), scope_slots);
    innermost = PyContextVar_New("gpuprof_nb.region", nullptr);
    label_ids = PyDict_New();
    decorator = Py_NewRef(Py_None);
    label_checker = Py_NewRef(Py_None);
    return span_type != nullptr && scope_type != nullptr && innermost != nullptr && label_ids != nullptr &&
           PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gpuprof
