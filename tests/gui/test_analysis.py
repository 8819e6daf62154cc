import pytest

from hybridopt.gui.analysis import AnalysisSettings, FeatureSettings, analyze_problem
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.figures import list_landscape_plots
from hybridopt.gui.problems import FormulaSource
from hybridopt.gui.samples import SampleSettings


def create_settings(formula="sum(x^2)", dimension=2, point_count=None, sets=("basic", "gcm"), blocks=""):
    source = FormulaSource(formula, dimension, "-5", "5")
    return AnalysisSettings(SampleSettings(source, point_count), FeatureSettings(sets, blocks))


@pytest.mark.parametrize(("dimension", "plot_count"), [(1, 3), (2, 7), (10, 2)])
def test_plots_and_sets_follow_the_dimension(dimension, plot_count):
    analysis = analyze_problem(create_settings(dimension=dimension), Deadline())

    assert len(list_landscape_plots(analysis)) == plot_count
    assert ("gcm.min.attractors" in analysis.features) == (dimension < 10) == (not analysis.warnings)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dimension": None}, "Variables must be an integer .* empty"),
        ({"point_count": 10**9}, "Points must be an integer"),
        ({"blocks": "50", "dimension": 9}, "Blocks gives .* cells"),
        ({"blocks": "3 four"}, "Blocks must be an integer .* got four"),
        ({"blocks": "3,4,5"}, "Blocks has 3 values"),
        ({"formula": "log(x1)"}, "not finite at 50 of 100 points, such as x1 = -"),
    ],
)
def test_invalid_fields_are_named_as_on_the_page(fields, message):
    with pytest.raises(ValueError, match=message):
        analyze_problem(create_settings(**fields), Deadline())


def test_cancelled_analysis_stops_evaluating():
    deadline = Deadline()
    deadline.is_cancelled = True

    with pytest.raises(TimeoutError):
        analyze_problem(create_settings(sets=("ela_local",)), deadline)
