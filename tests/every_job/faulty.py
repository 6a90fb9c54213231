"""A party that runs gcmpc's command line, with a fault before one of its transfers.

Each is a process of its own, forked from a server that has done the imports and nothing else.
"""

import functools
import itertools
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading

from gcmpc.cli import main
from gcmpc.net.channel import Channel
from gcmpc.session.connecting import Contacts
from tests.support import Finished

STRIKES = {
    "none": lambda channel: None,
    "kill": lambda channel: os.kill(os.getpid(), signal.SIGKILL),
    "freeze": lambda channel: os.kill(os.getpid(), signal.SIGSTOP),
    "interrupt": lambda channel: os.kill(os.getpid(), signal.SIGINT),
    "terminate": lambda channel: os.kill(os.getpid(), signal.SIGTERM),
    "cut": lambda channel: socket.socket.shutdown(channel._link._socket, socket.SHUT_RDWR),
    "fill": lambda channel: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
}
IMPORTS = ["gcmpc.cli.app", "gcmpc.tree.training", "gcmpc.boost.training", "gcmpc.bp.training"]


class Party:
    def __init__(self, fault, step, arguments, folder):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "pytest", *IMPORTS])
        self._readers, writers = zip(*(context.Pipe(duplex=False) for _ in range(2)), strict=True)
        self._process = context.Process(target=_run, args=(fault, step, arguments, folder, writers))
        self._process.start()
        for writer in writers:
            writer.close()

    def kill(self):
        self._process.kill()

    def finish(self, seconds):
        for _ in range(10 * seconds):  # in steps, so that a suspended machine does not count
            self._process.join(0.1)
        assert not self._process.is_alive(), f"a party hangs for more than {seconds} s"
        stdout, stderr = map(_read_all, self._readers)  # a child left behind would block this
        assert "Traceback" not in stderr, stderr
        return Finished(self._process.exitcode, stdout, stderr)


def _read_all(reader):
    with reader, open(reader.fileno(), closefd=False) as text:
        return text.read()


def _run(fault, step, arguments, folder, outputs):
    steps, transfer = itertools.count(), Channel._transfer

    def faulty_transfer(channel, *arguments, **options):
        if threading.current_thread().name != "gcmpc meeting" and next(steps) == step:
            STRIKES[fault](channel)
        transfer(channel, *arguments, **options)

    Channel._transfer = faulty_transfer
    # The short time-out of a freeze must not bound the time that a party takes to start.
    Contacts.connect = functools.partialmethod(Contacts.connect, wait=1000)
    for descriptor, output in enumerate(outputs, 1):
        os.dup2(output.fileno(), descriptor)
    sys.stdout, sys.stderr = os.fdopen(1, "w", closefd=False), os.fdopen(2, "w", closefd=False)
    os.chdir(folder)
    os.environ["GCMPC_TRACEBACK"] = "1"
    sys.argv = ["gcmpc", *arguments]
    main()
