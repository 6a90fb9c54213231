"""`gcmpc serve`."""

import typer

from gcmpc.cli.serve.options import ServiceOptions

app = typer.Typer()


@app.command()
def serve(options: ServiceOptions) -> None:
    """Answer for one applicant at a time, over HTTP. The partner does not learn who applied.

    It runs until it is stopped. SIGHUP reads the table and the model again, and SIGTERM finishes
    the requests in hand.
    """
    from gcmpc.cli.serve.running import play, play_both

    (play_both if options.peers.local else play)(options)
