/* Which kernels this processor can run. Compiled with no special flags, so it runs anywhere. */
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

static PyObject *supported(PyObject *module, PyObject *no_arguments) {
#if defined(__x86_64__)
    /* The compiler's test also asks whether the system saves the wide registers. */
    unsigned eax, ebx, ecx, edx;
    int aesni = __builtin_cpu_supports("aes") && __builtin_cpu_supports("sse4.1");
    int vaes256 = aesni && __builtin_cpu_supports("avx2") &&
                  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_VAES);
    int vaes = vaes256 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
    if (vaes) return Py_BuildValue("(sss)", "vaes", "vaes256", "aesni");
    if (vaes256) return Py_BuildValue("(ss)", "vaes256", "aesni");
    if (aesni) return Py_BuildValue("(s)", "aesni");
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_AES) return Py_BuildValue("(s)", "arm");
#elif defined(__aarch64__) && defined(__APPLE__)
    return Py_BuildValue("(s)", "arm");
#endif
    return PyTuple_New(0);
}

static PyMethodDef methods[] = {
    {"supported", supported, METH_NOARGS, "The kernels that can run here, the fastest first."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cpu", .m_methods = methods};

PyMODINIT_FUNC PyInit__cpu(void) { return PyModule_Create(&definition); }
