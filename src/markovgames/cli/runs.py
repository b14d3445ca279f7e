"""What the commands print about learned policies."""

from typing import Any

from markovgames.certificate.history_bound import Bound
from markovgames.learning.run import Run
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.summary import by_player
from markovgames.model.words import columns, each_player, game_line, name
from markovgames.report.runs import run_facts
from markovgames.simulation.history import HistoryPolicy


def summary(game: Game, run: Run) -> str:
    tables: list[Any] = [run_facts(run, game)]
    if run.stages is not None:
        stages = [tuple(f"{count:,}" for count in stage) for stage in run.stages.to_numpy().tolist()]
        tables.append([tuple(str(title).replace("_", " ") for title in run.stages), *stages])
    if len(run.points) > 1:
        tables.append(_curve(game, run))
    return "\n\n".join(map(columns, tables))


def _curve(game: Game, run: Run) -> list[Any]:
    regret = [] if run.regret is None else ["regret"]
    rows = [["episodes", "steps", "gap", *regret, *(f"value of {name(player)}" for player in game.players)]]
    for point in run.points:
        numbers = [*(point[key] for key in regret), *point["value"]]
        rows.append(
            [
                f"{point['episodes']:,}",
                f"{point['steps']:,}",
                f"{point['gap']:.3g}",
                *(f"{number:,.5g}" for number in numbers),
            ]
        )
    return rows


def document(run: Run) -> dict[str, Any]:
    spaces = run.policy.spaces
    fields = ("method", "seed", "horizon", "episodes", "steps", "gap", "gap_kind", "regret", "ended_by")
    result = {
        "concept": "cce",
        **{field: getattr(run, field) for field in fields},
        "policy": run.policy.describe(),
        "value": by_player(spaces, run.value),
        "curve": [{**point, "value": by_player(spaces, point["value"])} for point in run.points],
    }
    if run.stages is not None and run.cover is not None:
        cover = run.cover.assign(state=run.cover["state"].map(label_text))
        result |= {"variant": run.variant, "stages": run.stages.to_dict("records"), "cover": cover.to_dict("records")}
    return result


def bound_summary(game: Game, policy: HistoryPolicy, bound: Bound) -> str:
    return columns(
        [
            ("Game", game_line(game)),
            ("Policy", policy.describe()),
            ("CCE gap", f"{bound.gap:.3g} from the start (upper bound)"),
            ("Value", each_player(game, bound.value)),
        ]
    )


def bound_document(policy: HistoryPolicy, bound: Bound) -> dict[str, Any]:
    return {
        "concept": "cce",
        "gap_kind": "upper bound",
        "gap": bound.gap,
        "value": by_player(policy.spaces, bound.value),
    }
