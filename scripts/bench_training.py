"""The rate of real training steps against the same steps on a batch that is already in memory.

python scripts/bench_training.py CONFIG [KEY=VALUE...]
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import deep2
from deep2.training.data.batches import Batches

STEPS, BLOCK = 90, 5


def main(config: str, overrides: list[str]) -> None:
    """The two kinds of step alternate in blocks within one run, so that noise meets both alike."""
    make_batch, made = Batches.__call__, []

    def alternating(batches: Batches, rng: np.random.Generator) -> dict[str, np.ndarray]:
        made.append(made[-BLOCK] if len(made) // BLOCK % 2 else make_batch(batches, rng))
        return made[-1]

    with tempfile.TemporaryDirectory() as out, mock.patch.object(Batches, "__call__", alternating):
        settings = [f"out={out}", f"train.steps={STEPS}", "train.workers=0", "mining.rounds=0"]
        deep2.train(config, [*overrides, *settings])
        seconds = (
            pd.read_csv(Path(out) / "metrics.csv")
            .query("step > 0")
            .reset_index()["step_seconds"][2 * BLOCK :]
        )
    real, in_memory = made[0]["clips"].shape[1] / seconds.groupby(seconds.index // BLOCK % 2).mean()
    print(f"{real:.1f} samples a second, {in_memory:.1f} from memory: {real / in_memory:.0%}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
