"""The options of `mixgrm train`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from mixgrm.cli.options import option

Demonstrations = Annotated[
    str, Argument(metavar="INPUT", help="What `mixgrm synth` wrote, or hf:OWNER/NAME.")
]
Model = Annotated[
    str,
    option(
        "Run",
        "The hub name or folder to start from.",
        "--model",
        "-m",
        envvar="MIXGRM_MODEL",
        metavar="NAME",
    ),
]
Folder = Annotated[Path, option("Run", "The folder to write.", "--output", "-o", metavar="DIR")]
Overwrite = Annotated[bool, option("Run", "Replace what an earlier run left there.", "--overwrite")]
Seed = Annotated[int, option("Run", "The seed for shuffling and sampling.", metavar="N")]
SaveMinutes = Annotated[float, option("Run", "The time between checkpoints.", metavar="M")]
ReportTo = Annotated[
    Literal["tensorboard", "wandb"] | None, option("Run", "Send the log there too.")
]
HeldOut = Annotated[
    str | None, option("Run", "Labelled pairs to measure accuracy on.", metavar="FILE")
]
HeldOutShare = Annotated[
    float, option("Run", "Without --held-out, hold out this share of prompts.", metavar="SHARE")
]
EvalEvery = Annotated[int, option("Run", "Steps between tests on held-out pairs.", metavar="N")]

LearningRate = Annotated[
    float | None,
    option("Method", "By default the method's own, or ten times that with LoRA.", metavar="RATE"),
]
BatchSize = Annotated[
    int, option("Method", "Rows or prompts in a step, over all processes.", metavar="N")
]
MaxLength = Annotated[
    int, option("Method", "Leave out what is longer, in tokens with its prompt.", metavar="N")
]
MaxTokens = Annotated[int, option("Method", "The cap on each rationale written.", metavar="N")]
Lora = Annotated[int | None, option("Method", "Train an adapter of this rank.", metavar="RANK")]
Template = Annotated[
    Path | None, option("Method", "Your own judging prompt, in Jinja.", metavar="FILE")
]
Epochs = Annotated[int, option("Method", "Passes over the data.", metavar="N")]
Warmup = Annotated[float, option("Method", "The share of steps to warm up over.", metavar="SHARE")]
Steps = Annotated[int, option("Method", "Updates, each on fresh rollouts.", metavar="N")]
Rollouts = Annotated[int, option("Method", "Rationales sampled for each pair.", metavar="N")]
Temperature = Annotated[float, option("Method", "The sampling temperature.", metavar="T")]
Kl = Annotated[float, option("Method", "The weight of the KL term.", metavar="WEIGHT")]
Beta = Annotated[float, option("Method", "How near to stay to the start.", metavar="WEIGHT")]
UnanimousShare = Annotated[
    float,
    option(
        "Method", "Of groups with equal rewards, train on this share. 1 is exact.", metavar="SHARE"
    ),
]

Precision = Annotated[
    Literal["auto", "bf16", "fp32"], option("Hardware", "By default bf16, where it is native.")
]
Checkpointing = Annotated[bool, option("Hardware", "Trade time for memory.")]
MicroBatchTokens = Annotated[
    int | None,
    option("Hardware", "Tokens in a pass: 16,384 on a GPU, 2,048 on a CPU.", metavar="N"),
]
RolloutsAtOnce = Annotated[
    int, option("Hardware", "Rationales that a process writes together.", metavar="N")
]
Vllm = Annotated[bool, option("Hardware", "Sample with vLLM, on the training GPUs.", "--vllm")]
VllmUrl = Annotated[
    str | None, option("Hardware", "Sample with a vLLM server set up for TRL.", metavar="URL")
]
VllmMemory = Annotated[
    float, option("Hardware", "The share of each GPU for --vllm.", metavar="SHARE")
]
