"""`markovgames certify`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput


def certify(
    game_file: options.GameFile,
    policy_file: options.PolicyFile,
    concept: options.Concept = "cce",
    leader: options.Leader = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    step: Annotated[int, typer.Option(help="Certify from this step on.")] = 0,
    threads: options.Threads = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the certificate as JSON.")] = None,
    report: output.ReportFile = None,
    as_json: options.AsJson = False,
    show: options.Show = 10,
) -> None:
    """Print a policy's exact values, and what each player gains by deviating."""
    from markovgames.formats.atomic import replacing

    if out:
        options.refuse_overwriting(out, game_file, policy_file)
    output.check_page(report, game_file, policy_file, out)

    def work() -> tuple["mg.Certificate | None", str, str]:
        game = options.open_game(game_file, discount, horizon, terminating, start, objective, reach, avoid)
        policy = options.open_policy(policy_file, game)
        if isinstance(game, mg.Game) and not isinstance(policy, mg.Policy):
            if report:
                raise InvalidInput("--report needs a Markov policy, and this one depends on the history")
            if isinstance(policy, mg.Automaton):
                automaton = replace(policy, game=game, initial=policy.starting_from(game.initial))
                automaton.require_concept(concept.lower())
                if step or leader is not None:
                    raise InvalidInput("--step and --leader need a Markov policy, and this is an automaton")
                if start is not None and not game.initial @ automaton.first_states:
                    raise InvalidInput(f"the automaton does not start in state {start!r}")
                document = output.json_text(automaton.to_dict()) if as_json or out else ""
                return None, document, document if as_json else output.summary_text(automaton.summary(show))
            return None, *_bound(game, policy, concept.lower(), step, as_json)
        first = options.find_leader(game, leader)
        certificate = mg.certify(game, policy, concept.lower(), step=step, threads=threads, leader=first)
        document = output.json_text(certificate.to_dict()) if as_json or out else ""
        return certificate, document, document if as_json else output.summary_text(certificate.summary(show))

    certificate, document, text = with_progress(work)
    print(text)
    if out:
        with replacing(out) as file:
            file.write(document.encode())
        note(f"saved the certificate to {out}")
    if certificate:
        output.save_page(certificate, report, game_file, policy_file)


def _bound(game: "mg.Game", policy: "mg.HistoryPolicy", concept: str, step: int, as_json: bool) -> tuple[str, str]:
    from markovgames.model.summary import Summary
    from markovgames.model.words import game_line

    if (concept, step) != ("cce", 0):
        raise InvalidInput("a history-dependent policy has only a bound on its CCE gap, from step 0")
    bound = policy.bound(game)
    document = output.json_text({"concept": "cce", **bound.to_dict(game.spaces)})
    facts = [("Game", game_line(game)), ("Policy", policy.describe()), *bound.facts(game.spaces)]
    return document, document if as_json else str(Summary(facts))
