"""Loads a model into this process, on the back end that suits it and the hardware."""

from importlib.util import find_spec

from mixgrm.core.errors import EngineError
from mixgrm.engines.chat_format import ChatFormat
from mixgrm.engines.checkpoints import Checkpoint, find_checkpoint
from mixgrm.engines.embedded import Backend, EmbeddedEngine
from mixgrm.engines.openvino.convert import why_unsupported


def load_embedded(model: str, backend: str = "auto") -> EmbeddedEngine:
    try:
        checkpoint = find_checkpoint(model)
        chat = ChatFormat(checkpoint)
        return EmbeddedEngine(_backend(checkpoint, chat, backend), chat, checkpoint.fingerprint())
    except EngineError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise EngineError(f"Could not load {model}: {error}") from error


def _backend(checkpoint: Checkpoint, chat: ChatFormat, name: str) -> Backend:
    unsupported = why_unsupported(checkpoint)
    if name == "openvino" and unsupported:
        raise EngineError(
            f"The openvino engine cannot run {unsupported}. Use --engine transformers."
        )
    has_extra = all(find_spec(module) for module in ("torch", "accelerate", "peft", "llguidance"))
    if name == "openvino" or (
        name == "auto" and not unsupported and not (has_extra and _has_gpu())
    ):
        from mixgrm.engines.openvino.backend import OpenVINOBackend

        return OpenVINOBackend(checkpoint, chat)
    if not has_extra:
        raise EngineError(
            f"The transformers engine{f', needed for {unsupported},' if unsupported else ''} is an "
            "extra. In the mixgrm folder, run: pip install '.[transformers]'"
        )
    from mixgrm.engines.transformers.backend import TransformersBackend

    return TransformersBackend(checkpoint, chat)


def _has_gpu() -> bool:
    from mixgrm.engines.transformers.hardware import best_device

    return best_device() != "cpu"
