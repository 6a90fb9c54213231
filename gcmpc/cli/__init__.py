"""The commands: parse, call the library, print."""

from gcmpc.cli.main import main as main
