"""Bias and coverage of the estimate of `competition` = 4 in `entry_exit`, over samples of 1,600 markets."""

import numpy as np

import markovgames as mg
from benchmarks.measure import header, row
from benchmarks.suites.estimation import steady_panel

SAMPLES, NESTED_SAMPLES = 400, 40


def run(seed):
    game = mg.games.entry_exit(competition=4)
    panels = [steady_panel(game, SAMPLES * seed + number, 1600) for number in range(SAMPLES)]
    header("method", "bias", "standard deviation", "mean standard error", "95% intervals that cover")
    for method in ("two-step", "epl"):
        fits = [mg.estimate(game, game.features, panel, method) for panel in panels]
        errors, margins = np.array([[fit.params.competition - 4, fit.standard_errors.competition] for fit in fits]).T
        bias = f"{errors.mean():.3f} ± {errors.std() / np.sqrt(SAMPLES):.3f}"
        row(
            method, bias, f"{errors.std():.3f}", f"{margins.mean():.3f}", f"{(abs(errors) < 1.96 * margins).mean():.1%}"
        )
    nested = [mg.estimate(game, game.features, panel, "nfxp") for panel in panels[:NESTED_SAMPLES]]
    distance = max(abs(one.params - other.params).max() for one, other in zip(nested, fits, strict=False))
    print(f"\n- EPL and NFXP differ by at most {distance:.0e} in {NESTED_SAMPLES} samples")
