// The Python module. It makes no decisions: engine.pyi describes it.
#include <Python.h>

#include "isa.h"
#include "program.h"
#include "system.h"

#define SECONDS_BETWEEN_SIGNAL_CHECKS 0.05
#define FIXED_ARGUMENTS 5
#define ALIGNMENT 64

static InstructionSet instruction_sets[MOST_INSTRUCTION_SETS];

static void destroy_pool(PyObject *capsule) { pool_destroy(PyCapsule_GetPointer(capsule, "pool")); }

static PyObject *make_pool(PyObject *module, PyObject *argument) {
  const long threads = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  Pool *pool = pool_create(threads);
  return pool ? PyCapsule_New(pool, "pool", destroy_pool) : PyErr_NoMemory();
}

static PyObject *address(PyObject *module, PyObject *array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)) return NULL;
  PyBuffer_Release(&view);
  return PyLong_FromVoidPtr(view.buf);
}

// Run with the GIL released, coming back now and then so that Ctrl-C and the time limit can end it.
static PyObject *run_to_end(Run *run, double seconds_left) {
  const double start = seconds_now(), deadline = start + seconds_left;
  for (double now = start;;) {
    Py_BEGIN_ALLOW_THREADS
    run_program(run, fmin(deadline, now + SECONDS_BETWEEN_SIGNAL_CHECKS));
    Py_END_ALLOW_THREADS
    if ((now = seconds_now()) > deadline) return PyLong_FromLong(0);
    if (run->has_fault) return PyLong_FromLong(-1);
    if (run->position < 0) return PyLong_FromLongLong(-run->position);
    if (PyErr_CheckSignals()) return NULL;
  }
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
  Run state = {.pool = PyCapsule_GetPointer(arguments[0], "pool"),
               .kernels = instruction_sets[PyLong_AsLong(arguments[1])].kernels->kernels,
               .words = (const i64 *)PyBytes_AsString(arguments[2])};
  const double seconds_left = PyFloat_AsDouble(arguments[3]);
  state.totals = PyLong_AsVoidPtr(arguments[4]);
  if (PyErr_Occurred()) return NULL;
  const Header *header = (const Header *)state.words;
  const Py_ssize_t count = argument_count - FIXED_ARGUMENTS;
  if (count != header->buffer_count) return PyErr_Format(PyExc_ValueError, "wrong number of buffers");
  Py_buffer *views = PyMem_Malloc(count * (sizeof *views + sizeof *state.buffers));
  if (!views) return PyErr_NoMemory();
  state.buffers = (char **)(views + count);
  state.position = &header->buffer_bytes[count] - state.words;
  Py_ssize_t held = 0;
  for (; held < count && !PyErr_Occurred(); held++) {
    if (PyObject_GetBuffer(arguments[FIXED_ARGUMENTS + held], &views[held], PyBUF_SIMPLE)) break;
    const i64 slack = held ? 0 : -(uintptr_t)views[held].buf % ALIGNMENT;  // The arena starts on a cache line.
    state.buffers[held] = (char *)views[held].buf + slack;
    if (views[held].len - slack < header->buffer_bytes[held])
      PyErr_Format(PyExc_ValueError, "buffer %zd is too small", held);
  }
  PyObject *result = PyErr_Occurred() ? NULL : run_to_end(&state, seconds_left);
  while (held) PyBuffer_Release(&views[--held]);
  PyMem_Free(views);
  return result;
}

static const char DECLARATIONS[] =
#define STRUCT(Name, ...) "struct " #Name " " #__VA_ARGS__ "\n"
#define KERNEL(name, Name, ...) "kernel " #Name " " #__VA_ARGS__ "\n"
#define ENUM(Name, ...) "enum " #Name " " #__VA_ARGS__ "\n"
#include "steps.def"
    ;

static int add_constants(PyObject *module) {
  const int count = find_instruction_sets(instruction_sets);
  PyObject *sets = PyTuple_New(count);
  for (int i = 0; sets && i < count; i++) {
    const InstructionSet *set = &instruction_sets[i];
    PyObject *fields = Py_BuildValue("siiNi", set->name, set->kernels->lanes, set->kernels->most_vectors,
                                     PyBool_FromLong(set->has_quads), set->kernels->quad_offset);
    if (!fields || PyTuple_SetItem(sets, i, fields)) Py_CLEAR(sets);
  }
  const int status = sets ? PyModule_AddObjectRef(module, "INSTRUCTION_SETS", sets) : -1;
  Py_XDECREF(sets);
  if (status || PyModule_AddIntConstant(module, "L2_BYTES", find_l2_bytes())) return -1;
  return PyModule_AddStringConstant(module, "DECLARATIONS", DECLARATIONS);
}

static PyMethodDef methods[] = {
    {"make_pool", make_pool, METH_O, NULL},
    {"address", address, METH_O, NULL},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {NULL},
};
static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_constants},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "engine", .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit_engine(void) { return PyModuleDef_Init(&definition); }
