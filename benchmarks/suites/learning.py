"""What each learner reaches within a budget: medians over five instances. No figure depends on the clock."""

from benchmarks.learning_games import FAMILIES, instances, learned, median, uniform_gap, uniform_value
from benchmarks.measure import header, row

TARGETS = {"A": 100_000, "B4": 200_000, "B8": 500_000, "D": 2_000_000}  # episodes for a gap of 0.02
COMPARED = ["A", "B4", "B8", "D", "discounted"]
SEVERAL = ["probing", "spocmar", "v-learning", "nash-vi", "correlated-q", "independent-q"]
ALONE = ["probing", "spocmar", "v-learning", "ucbvi", "rmax", "epsilon-greedy"]


def run(seed):
    games = {name: instances(make, seed) for name, make in FAMILIES.items()}
    print("probing: the exact gap, median (worst), at shares of the budget in which it should reach 0.02\n")
    header("game", "uniform policy", "budget", "a tenth", "a quarter", "half", "all")
    for name, budget in TARGETS.items():
        runs = [learned(games[name], "probing", budget // parts) for parts in (10, 4, 2, 1)]
        cells = (f"{median(points):.4f} ({max(point['gap'] for point in points):.4f})" for points in runs)
        row(name, f"{uniform_gap(games[name]):.2f}", f"{budget:,}", *cells)

    print("\nThe gap after 100,000 episodes, and the lock's value after 10,000\n")
    lock = "lock, 2 players, H=20"
    header("method", *COMPARED, lock)
    row(
        "uniform policy", *(f"{uniform_gap(games[name]):.3f}" for name in COMPARED), f"{uniform_value(games[lock]):.3f}"
    )
    for method in SEVERAL:
        gaps = (_gap(learned(games[name], method, 100_000)) for name in COMPARED)
        row(method, *gaps, f"{median(learned(games[lock], method, 10_000), 'value'):.3f}")

    print("\nOne player, after 10,000 episodes\n")
    header("method", "MDP: shortfall", "MDP: regret", "lock, H=30: value", "lock, H=30: regret")
    shortfall, chain = uniform_gap(games["MDP"]), games["lock, H=30"]
    row(
        "uniform policy",
        f"{shortfall:.3f}",
        f"{10_000 * shortfall:,.0f}",
        f"{uniform_value(chain):.3f}",
        f"{10_000 * uniform_gap(chain):,.0f}",
    )
    for method in ALONE:
        mdp, opened = (learned(games[name], method, 10_000) for name in ("MDP", "lock, H=30"))
        row(method, _gap(mdp), _regret(mdp), f"{median(opened, 'value'):.3f}", _regret(opened))


def _gap(points):
    return ("" if points[0]["gap_kind"] == "exact" else "≤ ") + f"{median(points):.3f}"


def _regret(points):
    return "–" if points[0]["regret"] is None else f"{median(points, 'regret'):,.0f}"
