"""Finds what would stop a later stage, before the teacher is paid."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from mixgrm.core.errors import InputError, MixgrmError
from mixgrm.data.sources import HUB_PREFIX, read_examples
from mixgrm.engines.server.engine import host_of
from mixgrm.evaluation.benchmarks.catalogue import BENCHMARKS, PAPER, PAPERS_FIVE
from mixgrm.evaluation.benchmarks.loading import own_pairs
from mixgrm.mixture.catalogue import COPY_NAMES, SOURCES
from mixgrm.pipeline.plan import Plan
from mixgrm.pipeline.recipe import SHIPPED
from mixgrm.pipeline.settings import TEST, EvalTable, GrpoTable, SftTable, Variant
from mixgrm.synthesis.synthesiser import teaches_in_steps
from mixgrm.training.student import Student


def check_recipe(plan: Plan) -> None:
    """What is wrong on any machine. It needs no network."""
    for name, path in plan.copies.items():
        if name not in COPY_NAMES:
            raise InputError(f"data.{name} is not one of: {', '.join([*COPY_NAMES, PAPER])}.")
        _check_name(f"data.{name}", path, [])
    for variant in plan.recipe.variants.values():
        _check_variant(variant)
        if PAPER in variant.eval.benchmarks and (apart := plan.recipe.data.keys() & PAPERS_FIVE):
            raise InputError(
                f"data.{min(apart)} is not read for the benchmark {PAPER}. Give data.{PAPER}, a "
                "folder that holds the five by name, or list the benchmarks one by one."
            )


def _check_variant(variant: Variant) -> None:
    for name in variant.mixture.sources:
        _check_name("mixture.sources", name, [*SOURCES])
    for name in variant.mixture.exclude:
        _check_name("mixture.exclude", name, [*BENCHMARKS, PAPER])
    for name in {*variant.eval.benchmarks} - {*BENCHMARKS, PAPER, TEST}:
        _check_name("eval.benchmarks", name, [*BENCHMARKS, PAPER, TEST])
        if not name.startswith(HUB_PREFIX):
            own_pairs(read_examples(name))
    teaches_in_steps(variant.synth, variant.synth.base_url is None)
    # Also keeps a key that is written into a URL out of the stored settings.
    for url in (variant.synth.base_url, variant.grpo and variant.grpo.vllm_url):
        if url:
            host_of(url)
    for table in (variant.sft, variant.grpo):
        if table and table.accelerate:
            table.check_batch(_processes(accelerate_file(table.accelerate)))


def _check_name(key: str, name: str, known: list[str]) -> None:
    if not (name in known or name.startswith(HUB_PREFIX) or Path(name).expanduser().exists()):
        others = f", or one of: {', '.join(known)}" * bool(known)
        raise InputError(f"{key}: {name} is not a file, a folder, {HUB_PREFIX}OWNER/NAME{others}.")


def accelerate_file(name: str) -> Path:
    return SHIPPED[name] if name in ("fsdp", "deepspeed") else Path(name).expanduser()


def _processes(config: Path) -> int:
    try:
        return max(int(yaml.safe_load(config.read_bytes()).get("num_processes", 1)), 1)
    except (OSError, yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise InputError(f"{config} is not fsdp, deepspeed or a file for accelerate.") from None


def machine_problems(plan: Plan) -> Iterator[str]:
    """What the stages that are left would miss here."""
    for stage in plan.titles:
        if stage.record():
            continue
        if isinstance(stage.table, SftTable | GrpoTable):
            try:
                stage.table.check_machine()
            except MixgrmError as error:
                yield str(error)
        served = isinstance(stage.table, EvalTable) and stage.table.vllm is not None
        if served and not shutil.which("vllm"):
            yield "These settings need vllm. Run: pip install vllm"


def check_students(plan: Plan) -> None:
    """Downloads each model to be trained, and reads its tokeniser."""
    tables = [stage.table for stage in plan.titles if not stage.record()]
    for model in {table.model for table in tables if isinstance(table, SftTable)}:
        Student(model, max_length=1)
