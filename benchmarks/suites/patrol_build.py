"""Building the patrol game with over 100,000 states at discount 0.99, against solving and certifying it."""

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, timed


def run(seed, size=18):
    assert mg.solve(mg.games.patrol(size=3, discount=0.99)).certificate.gap < 1e-4  # load the kernels
    build, game = timed(lambda: mg.games.patrol(size=size, discount=0.99), budget=2, warm_up=False)
    solve, solution = timed(lambda: mg.solve(game, seed=seed), warm_up=False)
    certify, certificate = timed(lambda: mg.certify(game, solution.policy), warm_up=False)
    assert certificate.perfect_gap <= solution.eps.max()
    header("states", "rows", "build", "solve", "certify", "gap", "build / (solve + certify), target at most 1×")
    row(
        f"{game.num_states:,}",
        f"{game.num_rows:,}",
        *map(duration, (build, solve, certify)),
        f"{certificate.perfect_gap:.1e}",
        ratio(build / (solve + certify)),
    )
