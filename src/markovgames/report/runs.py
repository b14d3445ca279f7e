"""What the page says of a learner's run."""

from typing import TYPE_CHECKING

from markovgames.model.game import Game
from markovgames.model.summary import Facts
from markovgames.model.words import counted, each_player, game_line, size_line

if TYPE_CHECKING:
    from markovgames.learning.run import Run


def run_facts(run: "Run", game: Game | None = None) -> Facts:
    """`game` is what the run played, if that is known."""
    spaces = run.policy.spaces
    cut = "" if game is None or game.horizon else f", cut after {counted(run.horizon, 'step')} each"
    facts = [
        ("Game", game_line(game) if game else size_line(spaces)),
        ("Method", f"{run.method}, seed {run.seed}" + (f" ({run.variant})" if run.variant else "")),
        ("Played", f"{counted(run.episodes, 'episode')}{cut}; {counted(run.steps, 'step')} in all"),
        ("Policy", run.policy.describe()),
    ]
    if run.gap_kind != "not measured":
        gap = f"{run.gap:.3g} from the start ({run.gap_kind})"
        facts += [
            ("CCE gap" if spaces.num_players > 1 else "Shortfall", gap),
            ("Value", each_player(spaces, run.value, ".5g")),
        ]
    if run.regret is not None:
        facts.append(("Regret", f"{run.regret:,.5g} over all episodes"))
    if run.stages is not None:
        facts.append(("Ended by", "its own test" if run.ended_by == "test" else "the budget, before its test passed"))
    return facts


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
