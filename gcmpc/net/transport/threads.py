"""Background threads that use TLS, and so must not end while the process is ending.

OpenSSL frees a thread's state when the thread ends, and every thread's when the process does. If
the two coincide it frees twice, and a job that has succeeded dies of SIGABRT.
"""

import atexit
import threading
import time
from collections.abc import Callable

#: Set when the interpreter starts to exit. A thread that naps does so on this.
exiting = threading.Event()

_NAME = "gcmpc "
_EXIT_SECONDS = 0.5  # one that is still blocked then is unlikely to wake at the wrong moment


def start_thread(name: str, work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=_NAME + name, daemon=True)
    thread.start()
    return thread


@atexit.register
def _end_threads() -> None:
    exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in threading.enumerate():
        if thread.name.startswith(_NAME) and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
