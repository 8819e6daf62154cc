import numpy as np
import pytest

from hybridopt.gui.analysis import AnalysisSettings, FeatureSettings, analyze_problem
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.figures import list_landscape_plots
from hybridopt.gui.samples import SampleSettings
from hybridopt.gui.upload import UploadedFile, UploadSource, inspect_upload, read_upload

ROWS = "1.5,2.5,3.25\n2.5,1.5,4.25\n3.5,4.5,1.25\n"


@pytest.fixture
def create_source(tmp_path):
    """Return a function from a file's text to its source, with the page's default selection."""

    def create_default_source(text, **fields):
        file = UploadedFile("sample.csv", tmp_path / "0.csv")
        file.path.write_text(text, encoding="utf-8")
        _, variables, objective = inspect_upload(file, Deadline())
        return UploadSource(file, tuple(variables), objective)._replace(**fields)

    return create_default_source


def test_default_selection_omits_index_text_and_constant_columns(create_source):
    source = create_source("id,a,site,fixed,b,y\n1,0.5,A,7,2.5,1\n2,1.5,B,7,0.5,3\n3,2.5,A,7,1.5,9\n")

    assert (source.variable_indices, source.objective_index) == ((1, 4), 5)


def test_numeric_column_names_do_not_shift_the_selection(create_source):
    _, _, X, y, variable_names, _ = read_upload(create_source("0,1,2\n" + ROWS, variable_indices=(0,)))

    assert (X.ravel().tolist(), y.tolist(), variable_names) == ([1.5, 2.5, 3.5], [3.25, 4.25, 1.25], ["0"])


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("invalid_row", ["0.5,0.5,failed", "#####,0.5,0.5", "0.5,NaN,0.5"])
def test_invalid_rows_are_dropped_only_on_request(create_source, invalid_row, separator):
    text = f"Title\n\na,b,y\n{ROWS}{invalid_row}\n0.5,3.5,9.75\n".replace(",", separator)
    with pytest.raises(ValueError, match=r'line 7 .*"Drop invalid rows"') as error:
        read_upload(create_source(text))
    _, summary, _, y, _, _ = read_upload(create_source(text, drop_invalid=True))

    assert "--" not in str(error.value)
    assert y.tolist() == [3.25, 4.25, 1.25, 9.75]
    assert "dropped lines: 7" in summary


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        ("x,y,z\n" + ROWS, {}, 'ambiguous. Select it in "Objective column"'),
        ("a,b,y\n" + ROWS, {"variable_indices": (2,)}, '"Variable columns" must have 1 to 40'),
        ("a\ty\n1,234\t2,345\n3,456\t4,567\n", {}, 'select it in "Decimal mark"'),
        ("y\n1.5\n2.5\n3.5\n", {}, "has 1 column"),
        ("a;y\n1,5;2,5\n2,5;3.5\n", {"drop_invalid": True}, r'notation.*other "Variable columns"\.$'),
        ("a,y\n1.5,2.5\n", {}, "only 1 point"),
        ("a,y\n1.5,2.5\n1.5,3.5\n", {}, "variable a is 1.5 in every row"),
    ],
)
def test_errors_name_the_controls_of_the_page(create_source, text, fields, message):
    with pytest.raises(ValueError, match=message):
        read_upload(create_source(text, **fields))


def test_plots_use_the_column_names(create_source):
    rows = [f"{a},{b},{a * b}" for a, b in np.random.default_rng(0).random((30, 2))]
    source = create_source("\n".join([r"speed,$\angle,cost", *rows]))
    analysis = analyze_problem(AnalysisSettings(SampleSettings(source), FeatureSettings(())), Deadline())
    plots = list_landscape_plots(analysis)

    for title in ("Sample", "Cell mapping", "Barrier tree", "Barrier tree in 3-D"):
        figure = plots[title]()
        assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("speed", r"$\angle")
    assert plots["Sample"]().axes[1].get_ylabel() == "cost"
