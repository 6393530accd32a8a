"""Where the public data lies. It is never copied into the project."""

import os
import sys
from pathlib import Path

DATA = Path(os.environ.get("MIXGRM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def require(path):
    if not path.exists():
        sys.exit(f"Skipped: {path} is absent. See docs/benchmarks.md for the data.")
    return path
