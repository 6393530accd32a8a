"""The `mixgrm` command."""

from typing import Annotated

import typer

from mixgrm.cli.judge import judge
from mixgrm.cli.mixture import mixture
from mixgrm.cli.synth import synth
from mixgrm.cli.train import train

# Typer's tracebacks would print local variables, and with them keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(no_args_is_help=True)(judge)
app.command(no_args_is_help=True)(synth)
app.command(no_args_is_help=True)(mixture)
app.add_typer(train, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"mixgrm {version('mixgrm')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Generative reward models: judges that reason, then say which response is better."""
