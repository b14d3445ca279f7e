"""One run of a sweep."""

from typing import Any, NamedTuple

from markovgames.errors import InvalidInput, NotConverged
from markovgames.experiments.grid import Parameters, split
from markovgames.experiments.sources import Source
from markovgames.model.labels import label_text
from markovgames.runtime.compilation import working_time
from markovgames.runtime.threads import default_threads
from markovgames.solvers.solve import solve


class Outcome(NamedTuple):
    measures: dict[str, Any]  # the row, but for its parameters
    game: str | None = None  # what identifies the game that was played; None if the run failed


def run_trial(source: Source, task: str, parameters: Parameters, threads: int) -> Outcome:
    own, options = split(parameters)
    try:
        with default_threads(threads):
            game, identity = source.build(own)
            measures = (_solve if task == "solve" else _learn)(game, options)
    except Exception as error:  # a user's agent or function may raise anything
        return failed(error)
    return Outcome(measures, None if measures.get("error") else identity)


def failed(error: BaseException) -> Outcome:
    return Outcome({"error": str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}"})


def _solve(game: Any, options: Parameters) -> dict[str, Any]:
    """A policy that is not proved keeps its true gap and values beside the error."""
    started, error = working_time(), {}
    try:
        solution = solve(game, **options)
    except NotConverged as failure:
        solution, error = failure.solution, failed(failure).measures
    seconds, certificate = working_time() - started, solution.certificate
    return {
        "gap": certificate.gap,
        "gap_kind": certificate.gap_kind,
        "perfect_gap": certificate.perfect_gap,
        **_values(solution.policy, certificate.value),
        "solved_by": solution.method,
        "policy_steps": solution.policy.num_steps,
        "seconds": seconds,
        **error,
    }


def _learn(game: Any, options: Parameters) -> dict[str, Any]:
    from markovgames.learning.learn import learn

    started = working_time()
    run = learn(game, **options)
    return {
        "gap": run.gap,
        "gap_kind": run.gap_kind,
        "gap_low": run.gap_interval[0],
        "gap_high": run.gap_interval[1],
        **_values(run.policy, run.value),
        **({} if run.regret is None else {"regret": run.regret}),
        "episodes_played": run.episodes,
        "steps": run.steps,
        "seconds": working_time() - started,
    }


def _values(policy: Any, value: Any) -> dict[str, float]:
    names = (f"value_{label_text(player)}" for player in policy.spaces.players)
    return dict(zip(names, value.tolist(), strict=True))
