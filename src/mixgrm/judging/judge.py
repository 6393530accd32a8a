"""The Python API: builds a judge from its settings, and runs it from any thread or loop."""

import asyncio
import os
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from platformdirs import user_cache_path

from mixgrm.core.calls import Engine
from mixgrm.core.decisions import Decision, Style
from mixgrm.core.errors import InputError, MixgrmError
from mixgrm.core.pairs import Domain, Example
from mixgrm.data.examples import BadRow, Schema, examples_in
from mixgrm.engines.loading import BackendName, load_engine
from mixgrm.judging.asking import Asker
from mixgrm.judging.settings import Settings
from mixgrm.judging.steps import SmallSteps
from mixgrm.judging.styles import Mechanism, decide
from mixgrm.judging.whole import WholeReplies
from mixgrm.prompts.rendering import Prompts
from mixgrm.runs.background import BackgroundLoop
from mixgrm.runs.cache import ReplyCache
from mixgrm.runs.caller import Caller, Usage
from mixgrm.runs.concurrency import map_in_order

Text = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A string, a message, or a list of messages."""

_Item = TypeVar("_Item", bound=Example | BadRow)


class Judge:
    """Says which of two responses is better, and why.

    With `base_url` it calls that OpenAI-compatible server; without, `model` is a hub name or a
    folder, and runs in this process. The other settings are the options of `mixgrm judge`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Engine | None = None,
        *,
        base_url: str | None = None,
        style: Style | None = None,
        orders: Literal["both", "one"] = "both",
        steps: bool | None = None,
        principles: Sequence[str] = (),
        template: str | None = None,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        seed: int = 0,
        concurrency: int = 32,
        engine: BackendName = "auto",
        extra_body: Mapping[str, Any] | None = None,
        cache: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.settings = Settings.checked(
            style=style,
            orders=orders,
            steps=steps,
            principles=principles,
            template=template,
            max_tokens=max_tokens,
            temperature=temperature,
            seed=seed,
            concurrency=concurrency,
            engine=engine,
        )
        if not (model := model or os.environ.get("MIXGRM_MODEL")):
            raise InputError("Name a model, with --model or in MIXGRM_MODEL.")
        named = isinstance(model, str | os.PathLike)
        steerable = not base_url if named else getattr(model, "steerable", False)
        self.style, self._mechanism = _plan(self.settings, steerable)
        folder = cache_dir or os.environ.get("MIXGRM_CACHE_DIR") or user_cache_path("mixgrm")
        replies = ReplyCache(Path(folder).expanduser() if cache else None)
        if isinstance(model, str | os.PathLike):
            model = load_engine(os.fspath(model), base_url, engine, extra_body)
        self._caller = Caller(model, replies, concurrency)
        self._loop = BackgroundLoop()
        self._finalizer = weakref.finalize(self, self._loop.close, self._caller.close)

    @property
    def usage(self) -> Usage:
        return self._caller.usage

    def compare(
        self,
        prompt: Text,
        response_a: Text,
        response_b: Text,
        *,
        domain: Domain | None = None,
        reference: str | None = None,
    ) -> Decision:
        example = _example(prompt, response_a, response_b, domain, reference)
        return self._loop.run(self._decide(example))

    async def acompare(
        self,
        prompt: Text,
        response_a: Text,
        response_b: Text,
        *,
        domain: Domain | None = None,
        reference: str | None = None,
    ) -> Decision:
        example = _example(prompt, response_a, response_b, domain, reference)
        return await asyncio.wrap_future(self._loop.submit(self._decide(example)))

    def compare_many(self, rows: Iterable[Example | Mapping[str, Any]]) -> Generator[Decision]:
        """Takes examples, or rows in any known layout, and yields decisions in their order."""
        examples: Iterable[Example] = _examples(rows)
        if isinstance(rows, Sequence):
            examples = list(examples)  # Finds a bad row before any call is paid for.
        return (decision for _, decision in self.decide_all(examples))

    def decide_all(self, items: Iterable[_Item]) -> Generator[tuple[_Item, Decision]]:
        async def with_decision(item: _Item) -> tuple[_Item, Decision]:
            return item, await self._decide(item)

        slots = self.settings.concurrency
        # A pair in steps makes several calls on one prefix, which must not leave the engine's
        # cache meanwhile. Whole replies need spare pairs, as many may wait on a single solution.
        at_once = max(slots // 3, 1) if isinstance(self._mechanism, SmallSteps) else slots * 16
        return self._loop.iterate(map_in_order(with_decision, items, at_once))

    def close(self) -> None:
        """Frees the model. This also happens when the judge is dropped or Python exits."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _decide(self, item: Example | BadRow) -> Decision:
        if isinstance(item, BadRow):
            return Decision("failed", reason="bad row", detail=item.message)
        return await decide(item, self.style, self._mechanism, Asker(self._caller, self.settings))


def _plan(settings: Settings, steerable: bool) -> tuple[Style, Mechanism]:
    prompts = Prompts(settings.principles, settings.template)
    default: Style = "routed" if steerable and not prompts.custom else "auto"
    style = settings.style or default
    has_steps = steerable and not prompts.custom and style not in ("auto", "plain")
    if settings.steps and not has_steps:
        raise InputError(
            "Steps need a model in this process, the built-in prompts, and the style routed, "
            "breadth, depth or hybrid."
        )
    if prompts.custom:
        if style in ("routed", "depth", "hybrid") and "solution" not in prompts.custom.variables:
            raise InputError(f"With the style {style}, the template must show {{{{ solution }}}}.")
        if settings.principles and "principles" not in prompts.custom.variables:
            raise InputError("Principles were given, but the template never shows them.")
    in_steps = has_steps and settings.steps is not False
    return style, SmallSteps(prompts) if in_steps else WholeReplies(prompts)


def _example(
    prompt: Text, a: Text, b: Text, domain: Domain | None, reference: str | None
) -> Example:
    row = {"prompt": prompt, "response_a": a, "response_b": b}
    return examples_in(row | {"domain": domain, "reference": reference}, 1, Schema())[0]


def _examples(rows: Iterable[Example | Mapping[str, Any]]) -> Generator[Example]:
    for number, row in enumerate(rows, start=1):
        try:
            yield from [row] if isinstance(row, Example) else examples_in(row, number, Schema())
        except MixgrmError as error:
            raise InputError(f"Row {number}: {error}") from None
