"""`mixgrm judge`: judges the input into the results, and says how it went."""

from mixgrm.cli.display import plain, progress_bar, say, show_panel, show_share, show_usage
from mixgrm.cli.inputs import Input
from mixgrm.core.decisions import Decision
from mixgrm.core.pairs import Example
from mixgrm.evaluation.tally import Tally
from mixgrm.judging.judge import Judge
from mixgrm.judging.records import record_of
from mixgrm.prompts.rendering import instruction_text
from mixgrm.runs.caller import Usage
from mixgrm.runs.results import Write


def run_judge(judge: Judge, model: str, given: Input, write: Write, *, show: bool) -> bool:
    """Whether every pair got an outcome."""
    tally = Tally()
    with progress_bar(given.total, judge.usage) as advance:
        for item, decision in judge.decide_all(given.items()):
            example = item if isinstance(item, Example) else None
            write(record_of(item.id, example.label if example else None, model, decision))
            tally.add(example, decision)
            if show and example:
                _show_decision(example, decision)
            advance()
    _show_summary(tally, judge.usage)
    return not tally.failures


def _show_decision(example: Example, decision: Decision) -> None:
    pair = example.pair
    shown = {
        "Prompt": instruction_text(pair.conversation),
        "Response A": pair.response_a,
        "Response B": pair.response_b,
    }
    lines = [plain(f"{name}: ", "bold") + plain(text, "not bold") for name, text in shown.items()]
    p_a = None if decision.p_a is None else f"{decision.p_a:.2f}"
    facts = {"outcome": decision.outcome, "p_a": p_a, "style": decision.style}
    facts["label"] = example.label
    footer = plain(", ".join(f"{name}: {value}" for name, value in facts.items() if value), "bold")
    show_panel(example.id, *lines, plain(f"\n{decision.rationale}\n"), footer)


def _show_summary(tally: Tally, usage: Usage) -> None:
    counts = ", ".join(f"{tally.outcomes[o]:,} {o}" for o in ("a", "b", "tie", "unsure", "failed"))
    say(f"Pairs: {tally.outcomes.total():,} ({counts})", "bold")
    for reason, count in tally.failures.most_common():
        say(f"Failed, {reason}: {count:,}. The first: {tally.first_failure[reason]}", "red")
    show_share("Accuracy", tally.overall)
    if tally.decided.count != tally.overall.count:
        show_share("  on decided pairs", tally.decided)
    if tally.with_halves.total != tally.overall.total:
        show_share("  counting tie and unsure as half", tally.with_halves)
    if tally.labelled_ties:
        say(f"Labelled as ties, and not scored: {tally.labelled_ties:,}")
    show_share("Order consistency", tally.consistency)
    show_usage(usage)
