/* Checks at the boundary between Python and the loops.
 *
 * A function takes its buffers with "y*" and "w*", which ensures that they are contiguous, and checks
 * each with `has_size`. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Buffers have any alignment. */
typedef uint32_t word32 __attribute__((aligned(1), may_alias));

static inline bool require(bool condition, const char *problem) {
    if (!condition) PyErr_SetString(PyExc_ValueError, problem);
    return condition;
}

static inline bool has_size(const Py_buffer *buffer, Py_ssize_t count, Py_ssize_t item_bytes,
                            const char *name) {
    Py_ssize_t bytes;
    if (count >= 0 && item_bytes >= 0 && !__builtin_mul_overflow(count, item_bytes, &bytes) &&
        buffer->len == bytes)
        return true;
    PyErr_Format(PyExc_ValueError, "%s has %zd bytes, not %zd items of %zd", name, buffer->len,
                 count, item_bytes);
    return false;
}

/* A function of the module, which module.c lists. */
#define FUNCTION(name) PyObject *name(PyObject *module, PyObject *args)

/* A buffer that is released wherever its function returns. It must start as {0}. */
#define BUFFER __attribute__((cleanup(PyBuffer_Release))) Py_buffer
