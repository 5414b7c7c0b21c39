"""The metrics log of a run: a table, and TensorBoard's events where that is installed."""

import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from endocore.io.tables import write_table


class History:
    def __init__(self, folder: Path) -> None:
        self.folder, self._rows_sent = folder, 0

    def write(self, log: Sequence[Mapping[str, float]]) -> None:
        write_table(self.folder / "metrics.csv", pd.DataFrame(log))
        if find_spec("tensorboard"):
            self._send(log[self._rows_sent :])
            self._rows_sent = len(log)

    def _send(self, rows: Sequence[Mapping[str, float]]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run sends its whole log again, in place of what the stopped one had sent.
        first = int(rows[0]["step"])
        with SummaryWriter(str(self.folder / "tensorboard"), purge_step=first) as writer:
            for row in rows:
                for name, value in row.items():
                    if name != "step" and math.isfinite(value):
                        writer.add_scalar(name, value, int(row["step"]))
