"""The list of commands. A command's module imports the library inside its functions."""

from importlib import import_module
from typing import Annotated

import typer

from gcmpc.cli.guard import guarded, option_groups
from gcmpc.version import VERSION

#: Modules of this package, in the order of the help. Each has `app = typer.Typer(...)`: with a
#: `name` it is a group, such as `gcmpc tree`, and without one its commands stand at the top.
COMMAND_MODULES = [
    "demo.commands",
    "parties",
    "matching.commands",
    "boost.commands",
    "scorecard.commands",
    "tree.commands",
    "serve.commands",
    "show_table",
    "programs.run",
    "programs.circuit",
    "bp.commands",
    "bench.commands",
]

app = typer.Typer(
    help="Secure multi-party computation: models, totals and programs on private data.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


@app.callback(no_args_is_help=True, invoke_without_command=True)
def _top_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and the back end.")
    ] = False,
) -> None:
    if version:
        from gcmpc.kernel import backend_name

        print(f"gcmpc {VERSION} (back end: {backend_name()})")
        raise typer.Exit


for module in COMMAND_MODULES:
    app.add_typer(group := import_module(f"gcmpc.cli.{module}").app)
    for command in filter(None, [group.registered_callback, *group.registered_commands]):
        name = f"{group.info.name or ''} {command.name or command.callback.__name__}".strip()
        command.callback = guarded(option_groups(command.callback), name)
