"""One file for each `--stage`. To add a stage, add a file.

`main` reads a stage's docstring without importing it. The first line goes into `--help`. Each line
like `--name  meaning` declares a flag of that stage, whose value is an existing path or `none`.

The parameters of its `run` function say what it needs: `settings`, `workdir`, `is_default_workdir`,
a `dataset` (from `--dataset` and `--data`), and flags by their names. A flag whose parameter has no
default must be given, and one that has no parameter is refused. A stage allows `--coordinator` by
setting `MULTI_HOST = True`.
"""

import sys

from fishjax.config import defaults, paper

# Config files that users copied from fishjax 0.3 import these two names.
sys.modules[f"{__name__}.defaults"] = defaults
sys.modules[f"{__name__}.paper"] = paper
