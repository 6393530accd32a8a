"""How to train. The defaults are the paper's."""

import os
from importlib.util import find_spec
from typing import Any, ClassVar, Literal

from pydantic import Field

from mixgrm.core.errors import InputError
from mixgrm.core.extras import require_extra
from mixgrm.core.settings import Settings

# An adapter needs about ten times the rate of the whole model.
_LORA_RATE = 10
FREE_TO_CHANGE = {
    *("micro_batch_tokens", "activation_checkpointing", "rollouts_at_once", "vllm", "vllm_url"),
    *("eval_every", "save_minutes", "report_to", "overwrite", "vllm_memory"),
}


class TrainSettings(Settings):
    full_rate: ClassVar[float]

    learning_rate: float | None = Field(None, gt=0)
    batch_size: int = Field(128, gt=0)
    max_length: int = Field(12_288, gt=0)
    lora: int | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**31)
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    activation_checkpointing: bool = True
    micro_batch_tokens: int | None = Field(None, gt=0)
    save_minutes: float = Field(10, ge=0)
    report_to: Literal["tensorboard", "wandb"] | None = None
    overwrite: bool = False

    @property
    def rate(self) -> float:
        return self.learning_rate or self.full_rate * (_LORA_RATE if self.lora else 1)

    def deciding(self) -> dict[str, Any]:
        """Those that decide the result, and so may not change when a run is resumed."""
        return self.model_dump(exclude=FREE_TO_CHANGE) | {"learning_rate": self.rate}

    def check_machine(self) -> None:
        require_extra("train", "Training")
        if (module := self.report_to) and not find_spec(module):
            raise InputError(f"These settings need {module}. Run: pip install {module}")
        self.check_batch(int(os.environ.get("WORLD_SIZE", 1)))

    def check_batch(self, processes: int) -> None:
        if self.batch_size % processes:
            raise InputError(
                f"A batch of {self.batch_size:,} does not divide among {processes} processes."
            )


class JudgeTraining(TrainSettings):
    template: str | None = None
    max_tokens: int = Field(2048, gt=0)
    rollouts_at_once: int = Field(64, gt=0)
    eval_every: int = Field(20, gt=0)


class SftSettings(JudgeTraining):
    full_rate = 2e-5

    epochs: int = Field(2, gt=0)
    warmup: float = Field(0.05, ge=0, lt=1)


class GrpoSettings(JudgeTraining):
    full_rate = 1e-6

    steps: int = Field(100, gt=0)
    rollouts: int = Field(8, ge=2)
    temperature: float = Field(0.8, gt=0, le=2)
    kl: float = Field(0.001, ge=0)
    unanimous_share: float = Field(0.125, ge=0, le=1)
    held_out_share: float = Field(0.05, ge=0, lt=1)
    vllm: bool = False
    vllm_url: str | None = None
    vllm_memory: float = Field(0.3, gt=0, lt=1)

    @property
    def uses_vllm(self) -> bool:
        return self.vllm or self.vllm_url is not None

    def check_machine(self) -> None:
        super().check_machine()
        if self.uses_vllm:
            require_extra("vllm", "Sampling with vLLM")


class DpoSettings(TrainSettings):
    """The rate and beta are TRL's."""

    full_rate = 1e-6

    epochs: int = Field(1, gt=0)
    warmup: float = Field(0.05, ge=0, lt=1)
    beta: float = Field(0.1, gt=0)
