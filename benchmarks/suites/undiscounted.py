"""Reachability and total reward in MDPs, against Storm's sound default. Both start from the built model.

Our time includes the analysis of the graph, the policy and the proof of its bound. The public models are those of the
Quantitative Verification Benchmark Set, in the folder `prism` of MARKOVGAMES_SAMPLES.
"""

import multiprocessing
import os
import tempfile
import tracemalloc
from collections import defaultdict
from pathlib import Path

import stormpy

import markovgames as mg
from benchmarks import prism_models as models
from benchmarks.measure import duration, header, ratio, row, summary, timed

LIMIT = 20  # seconds for Storm to build and check a model; one that takes longer is left out of the means
PUBLIC = [
    ("consensus.4", "K=4", 'Pmax=? [ F "finished"&!"agree" ]'),
    ("consensus.4", "K=4", 'R{"steps"}max=? [ F "finished" ]'),
    ("consensus.6", "K=2", 'Pmin=? [ F "finished"&"all_coins_equal_1" ]'),
    ("csma.3-4", "", 'R{"time"}max=? [ F "all_delivered" ]'),
    ("firewire_dl", "delay=36,deadline=800", "Pmin=? [ F s=9 ]"),
    ("wlan.5", "COL=0", 'R{"cost"}max=? [ F s1=12 & s2=12 ]'),
]
OTHER_QUERIES = [
    ("consensus.4", "K=8", 'R{"steps"}min=? [ F "finished" ]'),
    ("csma.3-4", "", 'Pmax=? [ !"collision_max_backoff" U "all_delivered" ]'),
    ("wlan.5", "COL=0", 'R{"time"}min=? [ F s1=12 & s2=12 ]'),
]


def written(folder, name, model):
    (path := folder / f"{name}.prism").write_text(model[0])
    return name, path, "", model[1]


def cases(folder, seed):
    samples = Path(os.environ.get("MARKOVGAMES_SAMPLES", "samples")) / "prism"
    for group, queries in (("public", PUBLIC), ("others", OTHER_QUERIES)) if samples.is_dir() else ():
        yield from ((group, name, samples / f"{name}.prism", *rest) for name, *rest in queries)
    own = {
        "grid": models.grid(200, seed),
        "small lake": models.lake(20, seed),
        "lake": models.lake(60, seed),
        "gambler": models.gambler(2000, 50),
        "jumps": models.jumps(50_000, seed),
        "queues": models.queues(150),
        "transfer": models.transfer(50_000),
    }
    yield from (("others", *written(folder, name, model)) for name, model in own.items())


def _storm_time(path, constants, text):
    program = stormpy.parse_prism_program(path)
    program, properties = stormpy.instantiate_constants(program, constants, stormpy.parse_properties(text, program))
    model = stormpy.build_model(program, properties)
    seconds, result = timed(lambda: stormpy.model_checking(model, properties[0]), warm_up=False)
    return seconds, result.get_value(model.initial_states[0])


def storm_time(*query):
    """In a process that can be stopped. Past the limit, the value is None."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_storm_time, query).get(LIMIT)
        except multiprocessing.TimeoutError:
            return LIMIT, None


def measure(path, constants, text):
    """`replace` makes a game that has yet to analyse its graph."""
    importing, game = timed(lambda: mg.interop.from_prism(path, text, constants), 0, warm_up=False)
    solving, solution = timed(lambda: mg.solve(game.replace()))
    certifying, certificate = timed(lambda: mg.certify(game, solution.policy), 0, warm_up=False)
    assert (certificate.bounds <= certificate.tolerances).all()
    return solution, solving, certifying, importing


def run(seed):
    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model in (models.grid(40, seed), models.lake(10, seed)):
            measure(*written(folder, "warm", model)[1:])
        header("model", "property", "states", "Storm", "solve", "ratio", "certify", "import")
        for group, name, path, constants, text in cases(folder, seed):
            theirs, value = storm_time(path, constants, text)
            solution, ours, *others = measure(path, constants, text)
            times = f"over {LIMIT} s", duration(ours), "", *map(duration, others)
            if value is not None:
                assert abs(abs(solution.value[0]) - value) <= 2e-6 * value
                ratios[group].append(theirs / ours), ratios["all"].append(theirs / ours)
                times = duration(theirs), duration(ours), ratio(theirs / ours), *times[3:]
            row(name, text.partition("=")[0], f"{solution.game.num_states:,}", *times)
        print()
        for group, values in ratios.items():
            summary(group, values)
        print()
        header("states of transfer", "solve", "its memory", "certify", "import")
        for packets in (5_000, 50_000, 500_000):
            solution, solving, *others = measure(*written(folder, "transfer", models.transfer(packets))[1:])
            tracemalloc.start()
            mg.solve(solution.game.replace())
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row(f"{solution.game.num_states:,}", duration(solving), f"{peak / 1e6:.3g} MB", *map(duration, others))
