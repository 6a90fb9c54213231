from gcmpc.cli.options import TableArguments as TableArguments
