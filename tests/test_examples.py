"""The examples, at small sizes."""

import runpy
from pathlib import Path

import pytest

import markovgames as mg
import naive

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_audit_agents():
    certificate = example("audit_agents")["main"](steps=5000)
    assert certificate.gaps == pytest.approx(naive.evaluate(certificate.game, certificate.policy)[1], abs=1e-9)
    assert certificate.value.max() > 50


def test_my_duopoly():
    found, branch = example("my_duopoly")["main"](priors=4)
    assert len(found) > 1
    assert all(naive.evaluate(each.game, each.policy)[1].max() <= each.eps.max() for each in found + branch)
    assert branch[0].value.sum() > branch[-1].value.sum()


def test_collusion(capsys):
    certificate, path = example("collusion")["main"](prices=4, steps=50_000)
    assert certificate.gaps == pytest.approx(naive.evaluate(certificate.game, certificate.policy)[1], abs=1e-9)
    assert path["a_firm1"][0] == pytest.approx(1.427721)
    assert "lie inside the set" in capsys.readouterr().out


def test_a_class():
    lessons = example("a_class")
    assert lessons["frozen_lake"]().value[0] == pytest.approx(0.744190288)
    assert [round(run.value[0]) for run in lessons["lock"]()] == [0, 1, 1]
    assert lessons["nosde"]().marginal(0, 0)[1] == pytest.approx(2 / 3, abs=1e-5)
    assert lessons["circuit"]()["z"] == pytest.approx(1 / 3)


def test_the_comparison_of_learners(cli, tmp_path):
    spec = (EXAMPLES / "learners.toml").read_text().replace(", 30_000, 100_000, 300_000, 1_000_000", "")
    (tmp_path / "small.toml").write_text(spec.replace(", 2, 3, 4]", "]"))
    options = "--out", tmp_path, "--workers", 1, "--plot", tmp_path / "figure.svg"
    assert cli("sweep", tmp_path / "small.toml", *options)[0] == 0
    table = mg.sweep(*mg.experiments.read_spec(tmp_path / "small.toml"), out=tmp_path)
    assert table.attrs["reused"] == 24 and table["error"].isna().all()
    assert "v-learning (upper bound)" in (tmp_path / "figure.svg").read_text()


def test_merger():
    table = example("merger")["main"]()
    assert table.loc["surplus with entry and investment", "change"] == pytest.approx(372.048 - 396.165, abs=1e-3)
