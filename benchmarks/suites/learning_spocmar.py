"""SPoCMAR's variants, and how its episodes grow: medians over five instances. No figure depends on the clock."""

from functools import partial

import numpy as np

from benchmarks.learning_games import FAMILIES, instances, learned, median, random_episodic, uniform_gap
from benchmarks.measure import header, row

VARIANTS = [("all", "observed"), ("one", "observed"), ("all", "rmax"), ("one", "rmax")]
BUDGETS = [30_000, 100_000, 300_000, 1_000_000, 3_000_000]
GAP = 0.1  # at which sizes are compared


def run(seed):
    games, locks = instances(FAMILIES["A"], seed), instances(FAMILIES["lock, H=10"], seed)
    print(f"The exact gap on A, where uniform play has {uniform_gap(games):.2f}, and the value on the lock with H=10\n")
    header("add", "scale", "A, 1M", "A, 5M", "lock, 100k", "lock, 1M", "lock, 5M", "ended by its test")
    for add, scale in VARIANTS:
        on_a = [learned(games, "spocmar", budget, add=add, scale=scale) for budget in (10**6, 5 * 10**6)]
        on_lock = [learned(locks, "spocmar", budget, add=add, scale=scale) for budget in (10**5, 10**6, 5 * 10**6)]
        passed = [point["ended_by"] == "test" for points in on_a + on_lock for point in points]
        gaps, values = (
            [f"{median(points):.3f}" for points in on_a],
            [f"{median(points, 'value'):.3f}" for points in on_lock],
        )
        row(add, scale, *gaps, *values, f"{sum(passed)} of {len(passed)}")

    print("\nWith the talk's stopping rule: fixed rounds, a test of 1,000 episodes and a threshold of 0.01\n")
    header("rounds", "scale", "lock: value", "episodes used", "ended by its test")
    for rounds in (10_000, 100_000):
        for scale in ("rmax", "observed"):
            options = {"rounds": rounds, "test_episodes": 1000, "threshold": 0.01, "scale": scale}
            points = learned(locks, "spocmar", 20_000_000, **options)
            passed = sum(point["ended_by"] == "test" for point in points)
            row(
                f"{rounds:,}",
                scale,
                f"{median(points, 'value'):.3f}",
                f"{median(points, 'episodes'):,.0f}",
                f"{passed} of {len(points)}",
            )

    print(f"\nFitted exponents of episodes, with the defaults; sizes are compared at gap {GAP}\n")
    header("against", "measured", "exponent", "theorem")
    slope, _ = _fit(games)
    row("1/gap", f"{BUDGETS[0]:,} to {BUDGETS[-1]:,} episodes", f"{slope:.1f}", 3)
    for name, sizes, make, theorem in (
        ("states", [5, 10, 20, 40], lambda size, seed: random_episodic(seed, (3, 3), states=size), 3),
        ("actions", [2, 4, 8, 16], lambda size, seed: random_episodic(seed, (size, size)), 1),
    ):
        needed = [_fit(instances(partial(make, size), seed))[1] for size in sizes]
        measured = ", ".join(
            f"{size}: {round(episodes, -3):,.0f}" for size, episodes in zip(sizes, needed, strict=True)
        )
        row(name, measured, f"{np.polyfit(np.log(sizes), np.log(needed), 1)[0]:.1f}", theorem)


def _fit(games):
    """The exponent of episodes against 1/gap, and the episodes at which the fitted line reaches `GAP`."""
    gaps = [median(learned(games, "spocmar", budget)) for budget in BUDGETS]
    slope, intercept = np.polyfit(np.log(BUDGETS), np.log(gaps), 1)
    return -1 / slope, np.exp((np.log(GAP) - intercept) / slope)
