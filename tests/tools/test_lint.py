import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from dotms._tools.lint.families import RULES
from support import Builder
from support.lint_cases import CASES, NAN, activation, full, graph, noise

TESTED = {rule.id: rule for rule in RULES if rule.test}


def rules_of(*arguments, **options):
    return [finding.rule for finding in dotms.lint(*arguments, **options)]


def test_every_rule_has_a_case_and_its_own_id():
    assert sorted(rule.id for rule in RULES if rule.test) == sorted([*CASES, "external-data", "external-data-path"])


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_fires_on_its_cause_and_not_on_a_near_miss(rule):
    make, cause, near_miss = CASES[rule]
    release = TESTED[rule].releases[-1]
    assert rule in rules_of(*make(cause), release=release)
    assert rule not in rules_of(*make(near_miss), release=release)


def test_external_data(tmp_path):
    (tmp_path / "m.msw").write_bytes(noise(2).tobytes())
    g = Builder()
    place = {"location": "m.msw", "offset": 0, "length": 8}
    weight = g.tensor(shape=(2,), node_type=0, external_data=[Record("ExternalData", **place)])
    (path := tmp_path / "m.ms").write_bytes(g.build(g.AddFusion(g.input("x", (2,)), weight)))
    assert rules_of(path, release="1.5.1") == ["external-data"]
    assert rules_of(path, release="2.0.0") == ["external-data-path"]
    assert [rules_of(dotms.load(path).to_bytes(), release=release) for release in ("1.5.1", "2.0.0")] == [[], []]


def test_a_finding_names_its_node_and_its_grounds():
    data, _ = graph(lambda g, x: g.Flatten(g.Neg(x), name="flat"), np.ones((2, 3), np.float32))
    assert not dotms.lint(data)
    data, _ = graph(lambda g, x: g.Flatten(g.Neg(x), axis=-1, name="flat"), noise(2, 3))
    (finding,) = report = dotms.lint(data, release="2.0.0")
    assert (finding.node, finding.op, finding.rule, finding.effect) == ("flat", "Flatten", "flatten-axis", "refuses")
    assert (finding.way_round, finding.evidence) == ("Use Reshape", "seen in 2.0.0 on x86-64")
    assert (report.release, report.observed, report.problem) == ("2.0.0", False, None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        finding.node = "other"


def test_rules_about_data_need_inputs():
    data, inputs = activation("RELU", full(NAN))
    assert rules_of(data) == []
    assert rules_of(data, inputs) == rules_of(data, inputs={"x0": inputs[0]}) == ["nan-lost"]
    with pytest.raises(dotms.InputError):
        dotms.lint(data, [noise(2, 2)])


def test_shapes_settle_what_open_sizes_leave_unknown():
    data, _ = graph(lambda g, x: g.Split(x, output_num=2, outputs=2), noise(2), is_open=True)
    found = [rules_of(data, release="2.0.0", shapes=shapes) for shapes in (None, {"x0": (4,)}, {"x0": (5,)})]
    assert found == [[], [], ["split-uneven"]]


@pytest.mark.parametrize(
    ("asked", "used"), [("1.2.0", "1.5.1"), ("1.10.1", "1.5.1"), ("2.3.0", "2.0.0"), ("3.0.0", "2.7.0")]
)
def test_other_releases_get_the_rules_of_an_examined_one(asked, used):
    make, cause, _ = CASES["reduce-empty-axes"]
    report = dotms.lint(make(cause)[0], release=asked)
    assert (report.release, len(report)) == (used, used == "2.0.0")


@pytest.mark.parametrize("release", ["2.0", "latest", "", "1.1.0", "2.0.0\n", 2, None])
def test_a_bad_release_is_refused(release):
    with pytest.raises(dotms.InputError, match="release"):
        dotms.lint(activation("RELU", noise(2))[0], release=release)


def test_a_model_that_cannot_run_is_still_linted():
    g = Builder()
    data = g.build(g.Softmax(g.Custom(g.input("x", (2, 3)), type="Vendor"), axis=[-2]))
    report = dotms.lint(data, [noise(2, 3)])
    assert [finding.rule for finding in report] == ["custom-type", "softmax-axis"]
    assert not report.observed
    assert "Vendor" in report.problem
    assert dotms.inspect(data).findings == 2


def test_the_page_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_differences.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run docs/generate_differences.py"
