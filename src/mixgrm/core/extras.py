"""Parts of mixgrm that are installed on request."""

from importlib.util import find_spec

from mixgrm.core.errors import EngineError

_MODULES: dict[str, tuple[str, ...]] = {
    "transformers": ("torch", "accelerate", "peft", "llguidance"),
    "serve": ("fastapi", "uvicorn", "prometheus_client"),
}
_MODULES["train"] = (*_MODULES["transformers"], "trl")
_MODULES["vllm"] = (*_MODULES["train"], "vllm")


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, what: str) -> None:
    if not has_extra(extra):
        raise EngineError(
            f"{what} is an extra. In the mixgrm folder, run: pip install '.[{extra}]'"
        )
