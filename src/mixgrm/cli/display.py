"""Everything that a command writes to standard error."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich import progress
from rich.console import Console, Group
from rich.panel import Panel
from rich.text import Text

from mixgrm.core.decisions import Decision
from mixgrm.core.errors import MixgrmError
from mixgrm.core.pairs import Example
from mixgrm.evaluation.intervals import Accuracy
from mixgrm.evaluation.tally import Tally
from mixgrm.prompts.rendering import instruction_text
from mixgrm.runs.caller import Usage

_SECONDS_BETWEEN_LOG_LINES = 30
# Judged text must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_console = Console(stderr=True, highlight=False)


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("", text), style)


def say(text: str, style: str = "") -> None:
    _console.print(_text(text, style), soft_wrap=True)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def reporting_errors() -> Iterator[None]:
    logger = logging.getLogger("mixgrm")
    logger.handlers = [_Say()]
    logger.setLevel(logging.INFO)
    try:
        yield
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        raise typer.Exit(130) from None
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (MixgrmError, OSError) as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(2) from None


@contextmanager
def progress_bar(total: int, usage: Usage) -> Iterator[Callable[[], None]]:
    class Pace(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            tokens = usage.prompt_tokens + usage.completion_tokens
            return Text(f"left, {task.speed or 0:.2f} pairs/s, {tokens:,} tokens")

    bar = progress.Progress(
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        Pace(),
        console=_console,
        speed_estimate_period=300,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    task = bar.add_task("", total=total)
    logged = time.monotonic()

    def advance() -> None:
        nonlocal logged
        bar.advance(task)
        # A log file gets a line now and then in place of a moving bar.
        if bar.disable and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            _console.print(bar.make_tasks_table(bar.tasks))

    with bar:
        yield advance


def show_decision(example: Example, decision: Decision) -> None:
    pair = example.pair
    shown = {
        "Prompt": instruction_text(pair.conversation),
        "Response A": pair.response_a,
        "Response B": pair.response_b,
    }
    lines = [_text(f"{name}: ", "bold") + _text(text, "not bold") for name, text in shown.items()]
    p_a = None if decision.p_a is None else f"{decision.p_a:.2f}"
    facts = {"outcome": decision.outcome, "p_a": p_a, "style": decision.style}
    facts["label"] = example.label
    footer = _text(", ".join(f"{name}: {value}" for name, value in facts.items() if value), "bold")
    body = Group(*lines, Text(), _text(decision.rationale), Text(), footer)
    _console.print(Panel(body, title=_text(str(example.id)), title_align="left"))


def show_summary(tally: Tally, usage: Usage) -> None:
    counts = ", ".join(f"{tally.outcomes[o]:,} {o}" for o in ("a", "b", "tie", "unsure", "failed"))
    say(f"Pairs: {tally.outcomes.total():,} ({counts})", "bold")
    for reason, count in tally.failures.most_common():
        say(f"Failed, {reason}: {count:,}. The first: {tally.first_failure[reason]}", "red")
    _show_share("Accuracy", tally.overall)
    if tally.decided.count != tally.overall.count:
        _show_share("  on decided pairs", tally.decided)
    if tally.with_halves.total != tally.overall.total:
        _show_share("  counting tie and unsure as half", tally.with_halves)
    if tally.labelled_ties:
        say(f"Labelled as ties, and not scored: {tally.labelled_ties:,}")
    _show_share("Order consistency", tally.consistency)
    say(
        f"Calls: {usage.calls:,} made, {usage.cached_calls:,} from the cache. "
        f"Tokens: {usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
    )


def _show_share(name: str, share: Accuracy) -> None:
    if share.count:
        low, high = share.interval()
        fraction = f"{share.total:.12g}/{share.count}"
        say(f"{name}: {share.mean:.1%} ({fraction}; 95% interval {low:.1%} to {high:.1%})")
