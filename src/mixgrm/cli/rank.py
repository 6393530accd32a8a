"""`mixgrm rank` and `mixgrm dpo-pairs`: their arguments."""

from typing import Annotated, Literal

import typer

from mixgrm.cli import options
from mixgrm.cli.commands import calling, command, judging, reading
from mixgrm.cli.options import option

Input = Annotated[
    str,
    typer.Argument(
        metavar="INPUT",
        help="Rows of prompt and responses, - for standard input, or hf:OWNER/NAME.",
    ),
]
Schedule = Annotated[
    Literal["adaptive", "round-robin", "knockout"], option("Ranking", "Which pairs are compared.")
]
Budget = Annotated[
    int | None,
    option(
        "Ranking",
        "Comparisons for each prompt; about two a candidate, and at least one.",
        metavar="N",
    ),
]
Orders = Annotated[
    Literal["both", "one"] | None,
    option("Ranking", "For a round robin or knockout; both by default."),
]
Policy = Annotated[
    str | None, option("Policy", "Sample the candidates from this model.", metavar="NAME")
]
PolicyUrl = Annotated[
    str | None,
    option("Policy", "Its server. The key is read from MIXGRM_POLICY_API_KEY.", metavar="URL"),
]
Samples = Annotated[int, option("Policy", "Candidates for each prompt.", metavar="N")]
PolicyTemperature = Annotated[float, option("Policy", "Its temperature, above 0.", metavar="T")]
PolicyMaxTokens = Annotated[int | None, option("Policy", "The cap on each candidate.", metavar="N")]


def _ranking(
    source: Input,
    schedule: Schedule = "adaptive",
    budget: Budget = None,
    orders: Orders = None,
    policy: Policy = None,
    policy_url: PolicyUrl = None,
    samples: Samples = 8,
    policy_temperature: PolicyTemperature = 0.8,
    policy_max_tokens: PolicyMaxTokens = None,
    columns: options.Columns = None,
    skip_bad_rows: options.SkipBadRows = False,
    output: options.Output = None,
    overwrite: options.Overwrite = False,
) -> None: ...


@command(calling, judging, _ranking, reading)
def rank(context: typer.Context) -> None:
    """Pick the best of several responses to each prompt."""
    from mixgrm.cli.rank_run import run_rank

    raise typer.Exit(0 if run_rank(context) else 1)


@command(calling, judging, _ranking, reading)
def dpo_pairs(context: typer.Context) -> None:
    """Write each prompt's best and worst response, as data for DPO."""
    from mixgrm.cli.rank_run import run_dpo_pairs

    raise typer.Exit(0 if run_dpo_pairs(context) else 1)
