"""For launchers that take a module: `accelerate launch -m mixgrm train ...`."""

from mixgrm.cli.app import app

app(prog_name="mixgrm")
