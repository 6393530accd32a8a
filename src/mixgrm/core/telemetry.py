"""Our dependencies report usage unless these are set before they are imported."""

import os


def turn_off_telemetry() -> None:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ["VLLM_NO_USAGE_STATS"] = "1"
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
