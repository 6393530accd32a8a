"""A path as the Python API takes it."""

import os

PathLike = str | os.PathLike[str]
