"""Builds the C kernel once for each instruction set that this platform may have.

Every extension is optional: without a compiler the package runs on the NumPy reference.
"""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("gcmpc/kernel/csrc")
X86_TARGETS = {
    "vaes": ["-maes", "-mvaes", "-mavx512f", "-mavx512bw", "-mavx512vl"],
    "vaes256": ["-maes", "-mvaes", "-mavx2"],
    "aesni": ["-maes", "-msse4.1"],
}
ARM_TARGETS = {"arm": ["-march=armv8-a+crypto"]}
TARGETS = {"x86_64": X86_TARGETS, "aarch64": ARM_TARGETS, "arm64": ARM_TARGETS}
#: Free-threaded Python has no stable ABI, so there the kernel is built for the one version.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def extension(name: str, sources: list[Path], flags: list[str], arch: list[str]) -> Extension:
    abi = [("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else []
    module = ("MODULE_NAME", f'"_{name}"'), ("MODULE_INIT", f"PyInit__{name}")
    return Extension(
        f"gcmpc.kernel._{name}",
        sources=[source.as_posix() for source in sources],
        depends=[header.as_posix() for header in SOURCES.glob("*.h")],
        define_macros=[*abi, *module, (f"KERNEL_{name.upper()}", "1")],
        extra_compile_args=["-O3", "-std=gnu11", "-Wall", "-fvisibility=hidden", *flags, *arch],
        extra_link_args=arch,
        py_limited_api=STABLE_ABI,
        optional=True,
    )


def extensions() -> list[Extension]:
    machine = sysconfig.get_platform().rpartition("-")[2]
    # A universal2 Python compiles everything for both processors, unless it is told one.
    # Only _cpu is for both, and it names the kernels of the one that it finds itself on.
    universal = machine == "universal2"
    detection = SOURCES / "cpu.c"
    loops = sorted(set(SOURCES.glob("*.c")) - {detection})
    return [
        extension("cpu", [detection], [], []),
        *(
            extension(name, loops, flags, ["-arch", processor] if universal else [])
            for processor in (["x86_64", "arm64"] if universal else [machine])
            for name, flags in TARGETS.get(processor, {}).items()
        ),
    ]


setup(
    ext_modules=extensions(),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
