"""The entry point: every way to fail ends in a message and an exit status."""

import argparse
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from gcmpc.cli import terminal
from gcmpc.errors import Failure, GcmpcError, InputError, Spelling
from gcmpc.interrupts import Interrupted, raise_on_signals


def main() -> NoReturn:
    raise_on_signals()
    Spelling.as_flags = True
    terminal.show_notices()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except (Exception, Interrupted) as error:
        status = terminal.report(error)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)  # there is nothing left to unwind
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try once more as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    import typer

    from gcmpc.cli.app import app

    if sys.stdout is None:
        hint = "To discard the result, send it to /dev/null."
        return _refuse(arguments, InputError("standard output is closed", hint, kind=Failure.WRITE))
    try:
        status = app(arguments, prog_name="gcmpc", standalone_mode=False)
    except typer.TyperException as usage:
        context = getattr(usage, "ctx", None)
        if context and usage.format_message() == context.get_help():
            terminal.say(context.get_help())
            return InputError.exit_status
        command = context.command_path if context else "gcmpc"
        return _refuse(arguments, InputError(usage.format_message(), f"See `{command} --help`."))
    return status if isinstance(status, int) else 0


def _refuse(arguments: list[str], error: InputError) -> int:
    """The command line as a whole is bad, but its key and cards may do to reach the peers."""
    terminal.report(error)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--key")
    parser.add_argument("--peer", action="append")
    parser.add_argument("--listen")
    with suppress(argparse.ArgumentError, GcmpcError):
        known, _ = parser.parse_known_args(arguments)
        if known.key and known.peer:
            from gcmpc.session.connecting import Contacts

            Contacts.load(known.key, known.peer, known.listen).tell(error)
    return error.exit_status
