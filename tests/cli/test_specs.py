"""Parsing of --param."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt import Choice, Integer, Real
from hybridopt.cli.specs import parse_specs


@pytest.mark.parametrize(
    ("spec", "parameter"),
    [
        ("x=-1:1", Real(-1, 1)),
        (" x = 1E-4 : 1. : LOG ", Real(1e-4, 1, log=True)),
        ("x=−2:+.5", Real(-2, 0.5)),
        ("x=1:1e3:log:int", Integer(1, 1000, log=True)),
        ("x=adam, sgd", Choice(["adam", "sgd"])),
        ("x=08,16", Choice(["08", "16"])),
        ("x=cuda:0,cuda:1", Choice(["cuda:0", "cuda:1"])),
        ("x=linear,log", Choice(["linear", "log"])),
    ],
)
def test_valid_spec_gives_its_parameter(spec, parameter):
    assert parse_specs([spec]) == {"x": parameter}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("0:1", "name"),
        ("x=", "neither"),
        ("x=0..1", "neither"),
        ("x=[0,1]", "neither"),
        ("x=1,8,int", "neither"),
        ("x=0,1:0,9", "comma"),
        ("x=1:1,000", "comma"),
        ("x=1:0", "--param 'x=1:0'.*reversed"),
        ("x=0:1:log", "positive"),
        ("x=0:1:0.1", "'0.1' is neither log nor int"),
        ("x=0:inf", "finite"),
        ("x=0:1e999", "finite"),
        ("x=a,,b", "empty"),
    ],
)
def test_invalid_spec_raises_with_the_cause(spec, cause):
    with pytest.raises(ValueError, match=cause):
        parse_specs([spec])


TOKENS = st.sampled_from([*"x=:,.-+e 019[]٣²−\n", "log", "int", "nan", "1e308"])


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(TOKENS, max_size=9).map("".join) | st.text(max_size=8))
def test_any_spec_gives_a_parameter_or_a_message_that_names_it(text):
    try:
        parameter = parse_specs([f"x={text}"])["x"]
    except ValueError as error:
        assert "'x" in str(error) or '"x' in str(error)
    else:
        assert isinstance(parameter, Choice) or parameter.low <= parameter.high


def test_condition_may_precede_its_parents():
    specs = [
        "gamma=1:2:log if kernel = rbf, poly and n=2:3",
        "c=a,b IF n==1,4",
        "kernel=rbf,poly,x",
        "n=1:4:int",
    ]
    parameters = parse_specs(specs)
    assert parameters["gamma"] == Real(1, 2, True, active_if={"kernel": ["rbf", "poly"], "n": range(2, 4)})
    assert parameters["c"] == Choice(["a", "b"], active_if={"n": [1, 4]})


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("kernal=rbf", "kernal must be the name"),
        ("x=1", "x must be the name"),
        ("kernel=RBF", "'RBF'"),
        ("kernel!=rbf", "not a condition"),
        ("kernel in rbf", "not a condition"),
        ("kernel=rbf and kernel=poly", "not a condition"),
        ("n=1.5", "neither a list"),
        ("c=a", "cycl"),
    ],
)
def test_invalid_condition_is_refused(condition, cause):
    with pytest.raises(ValueError, match=cause):
        parse_specs([f"c=a,b if {condition}", "kernel=rbf,poly", "n=1:4:int", "x=0:1"])
