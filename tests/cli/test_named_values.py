"""Parsing of named values, and of the options that name them."""

import math

import pytest

from hybridopt.cli.named_values import AmbiguousOutputError
from hybridopt.cli.outputs import MissingValueError, OutputReader


def read_drag(text):
    return OutputReader(["drag"], [], False).read_values(text)[0][0]


@pytest.mark.parametrize(
    "text",
    [
        "drag = 0.25\nlift = 3",
        "Results\r\n\r\nDRAG: 2.5D-01 N\r\n",
        "lift=3, drag=0.25, mass=2",
        "lift = 3 N drag = 0.25 N\nlift = 3 kN drag = 0.25 N",
        "lift 3 drag 0.25 mass 2",
        "drag [N] ........ 0.25",
        "drag = 9\ndrag = 0.25\ndrag_x = 1\nlift/drag = 4\ndrag ratio = 7",
        "drag = 0.25\ninitial drag = 9\nComputing drag: done",
        "Drag = 9\ndrag = 0.25\nDRAG = 8",
        "12:00:01 INFO final drag is 0.25.",
        "name,value,unit\ndrag,0.25,N\nlift,3,N",
        '"drag";"0,25"',
        "<result><drag>0.25</drag><lift>3</lift></result>",
        '{"results": {"drag": 0.25, "lift": 3}}',
        '{"drag": "0.25", "initial": {"drag": 9}}',
        '[{"drag": 9}, {"drag": 0.25}]',
        '{"step": 1, "drag": 9}\n{"step": 2, "drag": 0.25}',
        "{'drag': np.float64(0.25), 'lift': 3}",
        "drag\n0.25",
        "drag = ０．２５",
        "step,drag,lift\n1,9,9\n2,8,8\n3,7,7\n4,0.25,3\n,,\n",
        'Run 7\n\n"case";"Drag (N)"\n"a b";"9,5"\n"a b";0,25\n',
        "# Time\tdrag\tlift\n1\t9\t9\n2\t0.25\t3",
        " step  drag [N]  lift\n ----  ----  ----\n 1  9  9\nStep 2 is slow\n 2  0.25  3\nDone in 3 s",
        "time drag lift\ns N N\n1 0.25 3\n\nnode x y\n1 9 9",
        "| step | drag |\n|---|---|\n| 1 | 9 |\n| 2 | 0.25 |",
        "time step  drag\n1  0.25",
    ],
)
def test_value_is_found_by_name(text):
    assert read_drag(text) == 0.25


@pytest.mark.parametrize(
    "text",
    [
        "",
        "lift = 3",
        "drag = 9\ndrag = nan",
        "drag = 9\ndrag = ********",
        "drag = 9\ndrag = diverged",
        "drag = 9\ndrag =\n",
        '{"drag": null}',
        '{"drag": true}',
        "step,drag\n",
        "step,drag\n1,9\n2,",
        "step,drag,lift\n1,9,9\n2,0.2",
        "step drag\n1 9\n2 NaN",
        "step drag\n1 9\n2 ******",
        "drag\n9\nN/A",
    ],
)
def test_absent_final_value_fails_the_evaluation(text):
    with pytest.raises(MissingValueError, match="drag"):
        read_drag(text)


@pytest.mark.parametrize(
    "text",
    [
        "drag = 0,25",
        "drag = 1 234.5",
        "drag = 1.2k",
        "drag = 1/4",
        "drag = 0.25-",
        "drag = 0.1-100",
        "drag 0.25 0.5",
        "drag,0,25",
        "initial drag = 9\nfinal drag = 0.25",
        '{"wing": {"drag": 1}, "tail": {"drag": 2}}',
        '{"drag": [1, 2]}',
        "step;drag\n1;1,234",
        "step,drag\n1,0,25",
        "drag,drag\n1,2",
        "step,drag\n1,9\n2,0.25\nmean,4.6",
        "case,drag\na,9\nb,0.25\nTotal,9.25",
    ],
)
def test_ambiguous_value_is_refused(text):
    with pytest.raises(AmbiguousOutputError):
        read_drag(text)


def test_full_name_selects_among_qualified_names():
    reader = OutputReader(["final drag", "wing.drag"], [], False)
    assert reader.read_values("initial drag = 9\nFinal_drag = 1\nwing.drag = 2")[0] == [1, 2]
    assert reader.read_values('{"final_drag": 1, "wing": {"drag": 2}, "tail": {"drag": 3}}')[0] == [1, 2]


def test_change_of_a_unit_prefix_is_refused():
    reader = OutputReader(["time"], [], False)
    assert reader.read_values("time: 900 ms")[0] == [900]
    with pytest.raises(AmbiguousOutputError, match="in s, but was in ms"):
        reader.read_values("time: 1.2 s")


def test_specs_give_directions_and_limits():
    reader = OutputReader(["lift:MAX", " drag "], ["max stress <= 2.5e2", "gap≥−1", "volume=3"], False)
    assert reader.objectives == [("lift", True), ("drag", False)]
    assert reader.constraints == [("max stress", -math.inf, 250), ("gap", -1, math.inf), ("volume", 3, 3)]


@pytest.mark.parametrize("spec", ["stress", "stress<=1,5", "stress<=250 MPa", "1<=x<=2", "a<=b", "a<=1e999"])
def test_invalid_constraint_is_refused(spec):
    with pytest.raises(ValueError, match="NAME<=LIMIT"):
        OutputReader(["mass"], [spec], False)
