"""What the page says of a learner's run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markovgames.learning.run import Run


def uncertified_verdict(run: "Run") -> tuple[str, str]:
    """A headline and a sentence for a run whose gap is not exact."""
    if run.gap_kind == "upper bound":
        return (
            f"No player gains more than {run.gap:.3g} by deviating from the start.",
            "This is an upper bound on the gap. The policy depends on the history of play, so it has no exact "
            "certificate, and the true gap may be much smaller.",
        )
    if run.gap_kind == "estimate":
        low, high = run.gap_interval
        return (
            f"The most that a player gains by deviating from the start is about {run.gap:.3g}.",
            f"This is an estimate from sampled play, between {low:.3g} and {high:.3g} with 95% confidence.",
        )
    return "It is not known whether this policy is an equilibrium.", "Its gap was not measured."
