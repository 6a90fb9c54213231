/* The boundary between Python and the loops.
 *
 * module.c opens a call's arguments, and runs the function without the GIL. The function reaches
 * each array through `input` or `output`, which check its size. A check that fails does not return:
 * the call ends there with a ValueError, and module.c frees all that it holds. */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "vec.h"

/* A number, an array or a tuple. The fields of the other two kinds are zero. */
typedef struct argument {
    int64_t number;
    Py_buffer array;
    bool is_contiguous;
    struct argument *items;
    ptrdiff_t item_count;
} argument;

void require(bool condition, const char *problem);
void require_below(const word32 *indices, ptrdiff_t count, ptrdiff_t bound);
void *checked(const argument *a, const char *name, ptrdiff_t count, ptrdiff_t bytes, bool writes);
/* Zeros that begin a cache line, and last until the call ends. */
void *scratch(size_t count, size_t bytes);
/* Makes the call return this number in place of None. */
void return_count(ptrdiff_t count);

/* The data of an array that must have `count` items of so many bytes. */
#define input(a, count, bytes) ((const void *)checked(&(a), #a, count, bytes, false))
#define output(a, count, bytes) checked(&(a), #a, count, bytes, true)
#define output_if(writes, a, count, bytes) checked(&(a), #a, count, bytes, writes)
#define input_block(a) block_load(input(a, 1, 16))

/* The whole items of so many bytes in an array. */
INLINE ptrdiff_t count_of(argument a, ptrdiff_t bytes) { return bytes ? a.array.len / bytes : 0; }

PyObject *call(PyObject *args, ptrdiff_t count, void (*run)(const void *arguments));
void add_to_module(const char *name, PyCFunction function);

#define EXPORT(name, type, statement)                                            \
    static void run_##name(const void *arguments) { statement; }                 \
    static PyObject *call_##name(PyObject *module, PyObject *args) {             \
        return call(args, sizeof(type) / sizeof(argument), run_##name);          \
    }                                                                            \
    static __attribute__((constructor)) void add_##name(void) { add_to_module(#name, call_##name); }

/* Begins a function of the module. Its body has the named arguments in `a`. */
#define FUNCTION(name, ...)                                                      \
    typedef struct { argument __VA_ARGS__; } name##_arguments;                   \
    static void name(const name##_arguments *a);                                 \
    EXPORT(name, name##_arguments, name(arguments))                              \
    static void name(const name##_arguments *a)

/* Begins two functions with one body, in which `flag` is true for the first. */
#define FUNCTIONS(first, second, flag, ...)                                      \
    typedef struct { argument __VA_ARGS__; } first##_arguments;                  \
    INLINE void first(const first##_arguments *a, bool flag);                    \
    EXPORT(first, first##_arguments, first(arguments, true))                     \
    EXPORT(second, first##_arguments, first(arguments, false))                   \
    INLINE void first(const first##_arguments *a, bool flag)
