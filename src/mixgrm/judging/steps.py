"""The mechanism in small steps, for a model that was not trained as a judge.

Asked for a whole rationale, such a model nearly always ends on A. Here it gets one question at a
time on a cached prefix, and its choices are read as probabilities. Code assembles the rationale.
"""

import re
from statistics import median

from mixgrm.core.calls import Request
from mixgrm.core.decisions import Pass, Style
from mixgrm.core.pairs import Conversation, Domain, Message, Pair, Verdict
from mixgrm.core.rationales import Rationale, Unit
from mixgrm.judging.answers import same_result
from mixgrm.judging.asking import Asker
from mixgrm.judging.orders import probability
from mixgrm.prompts.rendering import Prompts
from mixgrm.rationale.format import render
from mixgrm.runs.concurrency import together

Principle = tuple[str, str]
"""A name, and what it asks of a response."""

_FOLLOWING = ("Instruction Following", "The response does exactly what the instruction asks.")
_RESULT = ("Correct Result", "The response reaches the same result as the solution.")
_REASONING = ("Sound Reasoning", "The response's steps are correct and agree with the solution.")
_ROLE = (Message("system", "You are a careful, impartial judge of answers."),)

# No brackets, so that a sentence cannot hold a verdict marker.
_SENTENCE = r"([^\n.\[<]|\.[0-9])+\."
_LISTED = r"[A-Z][A-Za-z \-]+\*\*: The response " + _SENTENCE
_SOLUTION_TOKENS = 512
_PRINCIPLES_TOKENS = 112
_SENTENCE_TOKENS = 48
_RESULT_TOKENS = 24


class SmallSteps:
    # Lower than for whole replies, whose own text pushes their probabilities to the extremes.
    margin = 0.02

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._given = [_principle(text) for text in prompts.principles]

    async def route(self, asker: Asker, conversation: Conversation) -> Domain | None:
        messages = self._prompts.about_prompt("step_route", conversation)
        log_odds = await asker.choose(messages, "Kind:", " math or code", " writing or chat")
        return "correctness" if log_odds > 0 else "preference"

    async def solve(self, asker: Asker, conversation: Conversation) -> str | None:
        messages = self._prompts.about_prompt("solve", conversation)
        cap = asker.settings.max_tokens or _SOLUTION_TOKENS
        reply = await asker.write(Request(messages, cap, prefill=""))
        return None if reply.cut_off else reply.text.strip() or None

    async def judge(self, asker: Asker, style: Style, pair: Pair, solution: str | None) -> Pass:
        if style == "breadth" or solution is None:
            principles = self._given or await self._list_principles(asker, pair.conversation)
            units = await together(self._compare(asker, pair, solution, one) for one in principles)
            return _concluded(style, units, None)
        units = await self._check_results(asker, pair, solution)
        if not units or (units[0].sub_verdict == "mixed" and style != "hybrid"):
            principles = self._given or [_REASONING]
            units += await together(self._compare(asker, pair, solution, one) for one in principles)
        return _concluded(style, units, solution)

    async def _list_principles(self, asker: Asker, conversation: Conversation) -> list[Principle]:
        messages = _ROLE + self._prompts.about_prompt("step_principles", conversation)
        pattern = rf"{_LISTED}\n2\. \*\*{_LISTED}"
        request = Request(messages, _PRINCIPLES_TOKENS, prefill="1. **", pattern=pattern)
        reply = await asker.write(request)
        lines = reply.text.split("\n")[: -1 if reply.cut_off else None]
        listed = (re.sub(r"^2\. |\*\*", "", line) for line in lines)
        return list(dict([_FOLLOWING, *map(_principle, listed)]).items())

    async def _compare(
        self, asker: Asker, pair: Pair, solution: str | None, principle: Principle
    ) -> Unit:
        stated = ": ".join(filter(None, principle))
        messages = _ROLE + self._prompts.about_pair(
            "step_compare", pair, solution, principle=stated
        )
        # After a bare "Response", the letter may open a remark on either, and says less.
        lead = "The one that meets it better is Response"
        p_a = probability(await asker.choose(messages, lead, " A", " B"))
        opening = f"Response {'A' if p_a > 0.5 else 'B'} meets this requirement better because"
        request = Request(messages, _SENTENCE_TOKENS, prefill=opening, pattern=_SENTENCE + r"\s?")
        reply = await asker.write(request)
        judgment = opening + reply.text.rstrip() + ("..." if reply.cut_off else "")
        return Unit(*principle, judgment, "a" if p_a > 0.5 else "b", p_a)

    async def _check_results(self, asker: Asker, pair: Pair, solution: str) -> list[Unit]:
        """No unit when the task has no short result to compare, as with code."""
        if "```" in solution:
            return []
        texts = (solution, pair.response_a, pair.response_b)
        right, *results = await together(self._result(asker, pair.conversation, t) for t in texts)
        if right is None:
            return []
        matches = [result is not None and same_result(result, right) for result in results]
        findings = (
            f"Response {name} gives no short result."
            if result is None
            else f'Response {name} gives "{result}", which {"matches" if match else "differs"}.'
            for name, result, match in zip("AB", results, matches, strict=True)
        )
        judgment = " ".join([f'The solution gives "{right}".', *findings])
        if matches[0] == matches[1] or None in results:
            return [Unit(*_RESULT, judgment, "mixed")]
        messages = _ROLE + self._prompts.about_prompt("step_check", (), judgment=judgment)
        p_a = probability(await asker.choose(messages, "Response", " A", " B"))
        # The model says how sure it is, but may not overrule the comparison.
        p_a = max(p_a, 0.5) if matches[0] else min(p_a, 0.5)
        return [Unit(*_RESULT, judgment, "a" if matches[0] else "b", p_a)]

    async def _result(self, asker: Asker, conversation: Conversation, text: str) -> str | None:
        messages = _ROLE + self._prompts.about_prompt("step_result", conversation, response=text)
        opening = "The response's final answer is \""
        request = Request(messages, _RESULT_TOKENS, prefill=opening, pattern=r'[^"\n]+"')
        reply = await asker.write(request)
        return None if reply.cut_off else reply.text.strip('". ')


def _principle(text: str) -> Principle:
    name, _, standard = " ".join(text.split()).partition(": ")
    return name.rstrip("."), standard


def _concluded(style: Style, units: list[Unit], solution: str | None) -> Pass:
    """The majority of the sub-verdicts wins. The median probability always sides with it."""
    sides = [unit.sub_verdict for unit in units]
    known = [unit.p_a for unit in units if unit.p_a is not None]
    p_a = median(known) if known else None
    lead = sides.count("a") - sides.count("b") or (0 if p_a is None else p_a - 0.5)
    verdict: Verdict = "a" if lead > 0 else "b" if lead < 0 else "tie"
    reply = render(Rationale(tuple(units), verdict, solution))
    return Pass(style, verdict=verdict, p_a=p_a, reply=reply, units=tuple(units))
