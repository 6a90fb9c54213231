/* The extension module of one instruction set. Its functions are those of gcmpc.kernel.reference. */
#include "arguments.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_FUNCTIONS 63

/* The call that this thread is running. */
static _Thread_local struct {
    sigjmp_buf on_failure;
    PyObject *error;
    char problem[128];
    void **scratch; /* a list, in which each piece begins with the address of the next */
    ptrdiff_t result;
} running;

static _Noreturn void fail(PyObject *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(running.problem, sizeof running.problem, format, values);
    va_end(values);
    running.error = error;
    siglongjmp(running.on_failure, 1);
}

void require(bool condition, const char *problem) {
    if (!condition) fail(PyExc_ValueError, "%s", problem);
}

void require_below(const word32 *indices, ptrdiff_t count, ptrdiff_t bound) {
    uint32_t largest = 0;
    for (ptrdiff_t i = 0; i < count; i++) largest = indices[i] > largest ? indices[i] : largest;
    require(largest < bound, "an index is out of range");
}

void *checked(const argument *a, const char *name, ptrdiff_t count, ptrdiff_t bytes, bool writes) {
    ptrdiff_t size;
    if (count < 0 || bytes < 0 || __builtin_mul_overflow(count, bytes, &size) || size != a->array.len)
        fail(PyExc_ValueError, "%s has %zd bytes, not %td items of %td", name, a->array.len, count, bytes);
    require(a->is_contiguous, "an argument is no contiguous array");
    require(!writes || !a->array.readonly, "an array is read-only");
    return a->array.buf;
}

void *scratch(size_t count, size_t bytes) {
    void **piece = calloc(count * bytes + CACHE_LINE, 1);
    if (!piece) fail(PyExc_MemoryError, "the kernel is out of memory");
    *piece = running.scratch, running.scratch = piece;
    return (char *)piece + CACHE_LINE - (uintptr_t)piece % CACHE_LINE;
}

void return_count(ptrdiff_t count) { running.result = count; }

static bool open_argument(PyObject *object, argument *a) {
    if (PyTuple_Check(object)) {
        if (!(a->items = PyMem_Calloc(PyTuple_Size(object), sizeof *a))) return PyErr_NoMemory();
        a->item_count = PyTuple_Size(object);
        for (ptrdiff_t i = 0; i < a->item_count; i++)
            if (!open_argument(PyTuple_GetItem(object, i), &a->items[i])) return false;
    } else if (PyNumber_Check(object) && !PySequence_Check(object)) {
        PyObject *number = PyNumber_Long(object);
        if (number) a->number = PyLong_AsUnsignedLongLongMask(number);
        Py_XDECREF(number);
    } else if (PyObject_GetBuffer(object, &a->array, PyBUF_STRIDES) == 0) {
        a->is_contiguous = PyBuffer_IsContiguous(&a->array, 'C');
    }
    return !PyErr_Occurred();
}

static void close_argument(argument *a) {
    for (ptrdiff_t i = 0; i < a->item_count; i++) close_argument(&a->items[i]);
    PyMem_Free(a->items);
    PyBuffer_Release(&a->array);
}

static void attempt(void (*run)(const void *), const argument *arguments) {
    running.error = NULL, running.result = -1;
    if (!sigsetjmp(running.on_failure, 0)) run(arguments);
    for (void **piece; (piece = running.scratch); free(piece)) running.scratch = *piece;
}

PyObject *call(PyObject *args, ptrdiff_t count, void (*run)(const void *arguments)) {
    __attribute__((cleanup(close_argument))) argument all = {0};
    if (PyTuple_Size(args) != count) return PyErr_Format(PyExc_TypeError, "it takes %zd arguments", count);
    if (!open_argument(args, &all)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    attempt(run, all.items);
    Py_END_ALLOW_THREADS
    if (running.error) return PyErr_Format(running.error, "%s", running.problem);
    return running.result < 0 ? Py_NewRef(Py_None) : PyLong_FromSsize_t(running.result);
}

static PyMethodDef methods[MAX_FUNCTIONS + 1], *next_method = methods;
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = MODULE_NAME, .m_methods = methods};

/* Each function's file calls this as the library is loaded. */
void add_to_module(const char *name, PyCFunction function) {
    *next_method++ = (PyMethodDef){name, function, METH_VARARGS};
}

PyMODINIT_FUNC MODULE_INIT(void) { return PyModule_Create(&definition); }
