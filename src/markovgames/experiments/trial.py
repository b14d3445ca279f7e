"""One run of a sweep."""

from contextlib import nullcontext
from typing import Any, NamedTuple

from markovgames.errors import InvalidInput, NotConverged
from markovgames.experiments.grid import Parameters, has_code, split
from markovgames.experiments.inputs import watch_inputs
from markovgames.experiments.sources import GameSource
from markovgames.industry.model import Industry
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.runtime.compilation import working_time
from markovgames.runtime.threads import default_threads
from markovgames.solvers.solve import solve


class RunResult(NamedTuple):
    measures: dict[str, Any]  # the row, but for its parameters
    game: str | None = None  # what identifies the game that was played; None if the run failed
    inputs: tuple[str, ...] = ()  # the files and packages that a user's code may have used


def run_trial(source: GameSource, task: str, parameters: Parameters, threads: int) -> RunResult:
    own, options = split(parameters)
    try:
        with default_threads(threads):
            game, identity = source.build(own)
            plays_users_code = has_code(options) or not isinstance(game, Game | Industry)
            with watch_inputs() if plays_users_code else nullcontext(list[str]()) as inputs:
                measures = (_solve if task == "solve" else _learn)(game, options)
    except (Exception, SystemExit) as error:  # a user's agent or function may raise anything
        return failed(error)
    return RunResult(measures, None if measures.get("error") else identity, tuple(inputs))


def failed(error: BaseException) -> RunResult:
    return RunResult({"error": str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}"})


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
        **(_outcomes(solution) if isinstance(game, Industry) else _values(solution.policy, certificate.value)),
        "solved_by": solution.method,
        "policy_steps": solution.policy.num_steps,
        "seconds": seconds,
        **error,
    }


def _outcomes(solution: Any) -> dict[Any, float]:
    """An industry's values at the start, from the highest level down, and its long-run means."""
    from markovgames.analysis import industry_statistics

    values = {f"value_firm{slot}": value for slot, value in enumerate(solution.value.tolist(), 1)}
    return values | industry_statistics(solution.game, solution.policy).add_prefix("mean_").to_dict()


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
