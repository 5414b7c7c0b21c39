"""How often the 95% intervals cover the truth in simulated studies of 100 patients.

    python scripts/interval_coverage.py [--studies 2000] [--seed 0]

A patient has 1 to 5 polyps, each found with a chance of 0.85. To correlate them, the patient's own
chance is drawn from a beta distribution. False alarms are negative binomial, 4.6 per video.
"""

import argparse
from collections import Counter

import numpy as np

from deep2.metrics.intervals import METHODS, Intervals
from endocore.stats import Estimate

PATIENTS, SENSITIVITY, ALARMS = 100, 0.85, 4.6
# Alarms per video then have a deviation of 4.5, where Poisson counts would have 2.1.
ALARM_SHAPE = 1.35


def covers(estimate: Estimate, truth: float) -> bool:
    return estimate.interval is not None and estimate.interval[0] <= truth <= estimate.interval[1]


def simulate_polyps(random: np.random.Generator, correlation: float) -> tuple[np.ndarray, ...]:
    patients = np.repeat(np.arange(PATIENTS), random.integers(1, 6, PATIENTS))
    chances = np.full(PATIENTS, SENSITIVITY)
    if correlation:
        weight = 1 / correlation - 1
        chances = random.beta(SENSITIVITY * weight, (1 - SENSITIVITY) * weight, PATIENTS)
    return random.random(len(patients)) < chances[patients], patients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random, covered = np.random.default_rng(arguments.seed), Counter[tuple[str, str]]()
    for _ in range(arguments.studies):
        polyps = {rho: simulate_polyps(random, rho) for rho in (0, 0.3)}
        alarms = random.poisson(random.gamma(ALARM_SHAPE, ALARMS / ALARM_SHAPE, PATIENTS))
        for method in METHODS:
            for rho, study in polyps.items():
                share = Intervals(method).share(*study)
                covered[f"sensitivity, correlation {rho}", method] += covers(share, SENSITIVITY)
            rate = Intervals(method).rate(alarms, np.arange(PATIENTS))
            covered["false alarms per video", method] += covers(rate, ALARMS)
    for (quantity, method), count in sorted(covered.items()):
        print(f"{quantity:32}{method:9}{count / arguments.studies:.1%}")


if __name__ == "__main__":
    main()
