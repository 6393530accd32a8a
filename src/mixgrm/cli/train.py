"""`mixgrm train`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from mixgrm.cli import options
from mixgrm.cli import train_options as of

train = typer.Typer(no_args_is_help=True, help="Train a judge of your own.")


@train.command(no_args_is_help=True)
def sft(
    context: typer.Context,
    source: of.Demonstrations,
    model: of.Model,
    output: of.Folder,
    held_out: of.HeldOut = None,
    eval_every: of.EvalEvery = 20,
    seed: of.Seed = 0,
    save_minutes: of.SaveMinutes = 10,
    report_to: of.ReportTo = None,
    overwrite: of.Overwrite = False,
    epochs: of.Epochs = 2,
    batch_size: of.BatchSize = 128,
    learning_rate: of.LearningRate = None,
    warmup: of.Warmup = 0.05,
    max_length: of.MaxLength = 12_288,
    max_tokens: of.MaxTokens = 2048,
    lora: of.Lora = None,
    template: of.Template = None,
    precision: of.Precision = "auto",
    activation_checkpointing: of.Checkpointing = True,
    micro_batch_tokens: of.MicroBatchTokens = None,
    rollouts_at_once: of.RolloutsAtOnce = 64,
    file_format: options.FileFormat = None,
    config: options.Config = None,
    split: options.Split = None,
    limit: options.Limit = None,
) -> None:
    """Fine-tune a model on a teacher's rationales, at a rate of 2e-5."""
    from itertools import islice

    from mixgrm.cli.display import reporting_errors
    from mixgrm.data.sources import open_source
    from mixgrm.training.sft import train_sft

    with reporting_errors(), open_source(source, file_format, config, split) as opened:
        _train(train_sft, islice(opened.rows(), limit), context)


@train.command(no_args_is_help=True)
def grpo(
    context: typer.Context,
    source: options.Input,
    model: of.Model,
    output: of.Folder,
    held_out: of.HeldOut = None,
    held_out_share: of.HeldOutShare = 0.05,
    eval_every: of.EvalEvery = 20,
    seed: of.Seed = 0,
    save_minutes: of.SaveMinutes = 10,
    report_to: of.ReportTo = None,
    overwrite: of.Overwrite = False,
    steps: of.Steps = 100,
    batch_size: of.BatchSize = 128,
    rollouts: of.Rollouts = 8,
    temperature: of.Temperature = 0.8,
    learning_rate: of.LearningRate = None,
    kl: of.Kl = 0.001,
    unanimous_share: of.UnanimousShare = 0.125,
    max_length: of.MaxLength = 12_288,
    max_tokens: of.MaxTokens = 2048,
    lora: of.Lora = None,
    template: of.Template = None,
    precision: of.Precision = "auto",
    activation_checkpointing: of.Checkpointing = True,
    micro_batch_tokens: of.MicroBatchTokens = None,
    rollouts_at_once: of.RolloutsAtOnce = 64,
    vllm: of.Vllm = False,
    vllm_url: of.VllmUrl = None,
    file_format: options.FileFormat = None,
    columns: options.Columns = None,
    labels: options.Labels = None,
    config: options.Config = None,
    split: options.Split = None,
    limit: options.Limit = None,
    skip_bad_rows: options.SkipBadRows = False,
) -> None:
    """Reward the SFT model for right verdicts on labelled pairs, at a rate of 1e-6."""
    from mixgrm.cli.display import reporting_errors
    from mixgrm.cli.inputs import open_input
    from mixgrm.training.grpo import train_grpo

    with reporting_errors(), open_input(context) as given:
        _train(train_grpo, given.items(), context)


@train.command(no_args_is_help=True)
def verl(
    context: typer.Context,
    source: options.Input,
    model: of.Model,
    output: of.Folder,
    held_out: of.HeldOut = None,
    held_out_share: of.HeldOutShare = 0.05,
    eval_every: of.EvalEvery = 20,
    seed: of.Seed = 0,
    overwrite: of.Overwrite = False,
    steps: of.Steps = 100,
    batch_size: of.BatchSize = 128,
    rollouts: of.Rollouts = 8,
    temperature: of.Temperature = 0.8,
    learning_rate: of.LearningRate = None,
    kl: of.Kl = 0.001,
    max_length: of.MaxLength = 12_288,
    max_tokens: of.MaxTokens = 2048,
    lora: of.Lora = None,
    template: of.Template = None,
    file_format: options.FileFormat = None,
    columns: options.Columns = None,
    labels: options.Labels = None,
    config: options.Config = None,
    split: options.Split = None,
    limit: options.Limit = None,
    skip_bad_rows: options.SkipBadRows = False,
) -> None:
    """Write the data and the launch script to run GRPO in verl."""
    from mixgrm.cli.display import reporting_errors
    from mixgrm.cli.inputs import open_input
    from mixgrm.training.verl import export_verl

    with reporting_errors(), open_input(context) as given:
        export_verl(given.items(), **_arguments(context))


def _train(method: Callable[..., Any], rows: object, context: typer.Context) -> None:
    from mixgrm.cli.display import say

    trained = method(rows, **_arguments(context))
    if os.environ.get("RANK", "0") == "0":
        say(f"Wrote {trained.folder}. Use it with --model {trained.folder}", "bold")


def _arguments(context: typer.Context) -> dict[str, Any]:
    from mixgrm.cli.inputs import INPUT_OPTIONS

    values = {name: value for name, value in context.params.items() if name not in INPUT_OPTIONS}
    if template := values.get("template"):
        values["template"] = options.file_text(Path(template))
    return values
