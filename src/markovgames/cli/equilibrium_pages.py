"""What `markovgames equilibria` prints, for people or as JSON."""

from typing import Any

from markovgames.cli import output
from markovgames.equilibria import LogitEquilibrium, ShockCertificate
from markovgames.model.policy.play import first_step, play_summary
from markovgames.model.summary import Facts, by_player, by_state
from markovgames.model.words import counted, each_player, game_line, name
from markovgames.solvers.solution import Solution


def searched(solutions: list[Solution], as_json: bool, show: int) -> str:
    priors = solutions[0].stats["priors"]
    if as_json:
        found = [{"hits": each.stats["hits"], **each.to_dict()} for each in solutions]
        return output.json_text({"priors": priors, "complete": False, "equilibria": found})
    titles = [
        f"Equilibrium {number} of {len(solutions)}, reached {counted(each.stats['hits'], 'time')}"
        for number, each in enumerate(solutions, 1)
    ]
    return f"{_titled(titles, solutions, show)}\n\nFound from {counted(priors, 'prior')}. There may be others."


def followed(solutions: list[Solution], parameter: str, values: list[str], as_json: bool, show: int) -> str:
    """Without a `parameter`, there is one solution, reached from a policy."""
    distances = [each.stats.get("distance") for each in solutions]
    places = [{parameter: value} if parameter else {} for value in values]
    if as_json:
        rows = zip(places, distances, solutions, strict=True)
        found = [{"parameters": place, "distance": moved, **each.to_dict()} for place, moved, each in rows]
        return output.json_text({"equilibria": found})
    titles = [
        (f"At {name(parameter)} = {name(value)}" if parameter else "From the policy given")
        + ("" if moved is None else f"; on average {moved:.3g} of a strategy's probability moved")
        for value, moved in zip(values, distances, strict=True)
    ]
    return _titled(titles, solutions, show)


def quantal(result: LogitEquilibrium, as_json: bool, show: int) -> str:
    if as_json:
        return _document(result, precision=result.precision, residual=result.residual, **result.certificate.to_dict())
    logit = f"precision {result.precision:g}; probabilities within {result.residual:.2g} of their logit response"
    return _page(result, [*result.certificate.facts(), ("Logit", logit)], show)


def shocked(result: ShockCertificate, as_json: bool, show: int) -> str:
    game, spaces = result.game, result.game.spaces
    if as_json:
        return _document(
            result,
            concept="nash",
            shock_scale=by_player(spaces, result.scale),
            gap_kind=result.gap_kind,
            gap=result.gap,
            perfect_gap=result.perfect_gap,
            value=by_player(spaces, result.value),
            values=by_state(spaces, result.values),
        )
    gaps = f"{result.gap:.3g} from the start, {result.perfect_gap:.3g} from the worst state"
    facts = [
        ("Game", game_line(game)),
        ("Shocks", f"logit, of scale {each_player(game, result.scale, 'g')}; values include them"),
        ("Policy", result.policy.describe()),
        ("Nash gap", f"{gaps} ({result.gap_kind}, in the game with shocks)"),
        ("Value", each_player(game, result.value)),
    ]
    return _page(result, facts, show)


def _titled(titles: list[str], solutions: list[Solution], show: int) -> str:
    return "\n\n".join(
        f"== {title}\n{output.summary_text(each.summary(show))}" for title, each in zip(titles, solutions, strict=True)
    )


def _document(result: LogitEquilibrium | ShockCertificate, **fields: Any) -> str:
    return output.json_text({**fields, "policy": first_step(result.policy)})


def _page(result: LogitEquilibrium | ShockCertificate, facts: Facts, show: int) -> str:
    return output.summary_text(play_summary(facts, result.policy, result.values, show))
