"""`read_sample`."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt.features.reading import read_sample

ROWS = ["1.5,-2,1200.25", "0.25,3,4", "-7,0.125,5.5"]
BODY = "\n".join(ROWS)
CLEAN = "a,b,cost\n" + BODY


def format_labelled_rows(labels):
    return "\n".join(f"{label},{row}" for label, row in zip(labels, ROWS, strict=True))


LABELLED = "name,a,b,cost\n" + format_labelled_rows("pqr")


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **options):
        (tmp_path / "s.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sample(tmp_path / "s.csv", **options)

    return read_content


EQUIVALENT_FILES = {
    "clean": CLEAN,
    "no header": BODY,
    "byte-order mark": BODY.encode("utf-8-sig"),
    "excel unicode": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows code page": ("Länge,b,c\n" + BODY).encode("cp1252"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted decimal commas": '"1,5",-2,"1200,25"\n"0,25",3,4\n-7,"0,125","5,5"',
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "title and notes": "Run 7, March 2024\nSamples,3\n\n"
    + CLEAN.replace("\n", "\n,,\n")
    + "\n\nExported today",
    "title without header": "My results\n" + BODY,
    "units": "a,b,cost\nmm,mm,s\n" + BODY,
    "numpy": "# a b cost\n" + BODY.replace(",", " ") + "\n# 1 2 3",
    "pandas index": ",a,b,cost\n" + format_labelled_rows([7, 0, 3]),
    "pandas numbers": ",0,1,2\n" + format_labelled_rows([0, 1, 2]),
    "pandas numbers and y": "0,1,y\n" + BODY,
    "r row names": '"a","b","cost"\n' + format_labelled_rows(['"4"', '"9"', '"2"']),
    "unnamed counter": format_labelled_rows([1, 2, 3]),
    "labels": "name,a,b,cost\n" + format_labelled_rows(["run a", "run b", "run c"]),
    "trailing separator": CLEAN.replace("\n", ",\n") + ",",
    "remarks": "a,b,cost,note\n" + BODY.replace("\n", ",checked\n") + ",",
    "empty remarks": "a,b,y,note\n" + BODY,
    "y first": "y,x1,x2\n1200.25,1.5,-2\n4,0.25,3\n5.5,-7,0.125",
    "comments": "#Run 7\na,b,cost\n##### Batch 1\n" + BODY.replace("\n", '\n#Next 5" disc\n'),
    "multiline remark": "a,b,cost,note\n" + BODY + ',"first\nsecond"',
    "two files joined": "a,b,cost\n" + ROWS[0] + "\na,b,cost\n" + "\n".join(ROWS[1:]),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_sample(read_content, variant):
    X, y, _ = read_content(EQUIVALENT_FILES[variant])

    assert X.tolist() == [[1.5, -2], [0.25, 3], [-7, 0.125]] and y.tolist() == [1200.25, 4, 5.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        (b"PK\3\4\24\0\0\0", "not text"),
        ("1\n2\n3", "a column for each variable"),
        (CLEAN.replace("-2", "NA"), "line 2 has 'NA' for b"),
        (BODY.replace("-2", "-2o"), "line 1 has '-2o'"),
        (BODY.replace("1.5,-2", "NA,NA"), "line 1 has 'NA'"),
        (CLEAN.replace(",4", ""), "line 3 has 2 fields"),
        ("name,a,b,cost\n" + format_labelled_rows("pqr") + "\nTotal,1,2,3", "line 5 is a summary row"),
        ("kind,a,b,cost\n" + format_labelled_rows("ppq"), "'p' for kind"),
        ("a,b,cost\nNA,NA,NA\n" + BODY, "line 2 has 'NA'"),
        ("0,1,NA\n" + BODY, "line 1 has 'NA'"),
        ("a,b,cost\n1.5,NA,2\nfailed,crashed,none\n" + BODY, "line 2 has 'NA'"),
        (CLEAN + "\n#####,#####,#####", "line 5 has '#####'"),
        ("a,b,cost,note\n" + ROWS[0] + ',"open\n' + "\n".join(ROWS[1:]), "line 2 opens a quotation mark"),
        ("x,y,z\n" + BODY, "y may be the objective, or a coordinate"),
        ("0,1\n0.5,0.8", "a point or the column names"),
        ("a\ty\n1,234\t2\n7\t3,500", "decimals or thousands"),
    ],
)
def test_invalid_or_ambiguous_file_raises_with_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_options_resolve_ambiguity(read_content):
    assert read_content("a\ty\n1,234\t2\n7\t3,500", decimal=",").y.tolist() == [2, 3.5]
    assert read_content(CLEAN.replace("-2", "NA"), drop_invalid=True).y.tolist() == [4, 5.5]
    assert read_content(CLEAN, y=["A"], x=["3"]).X.tolist() == [[1200.25], [4], [5.5]]
    assert read_content("x,y\n0,1\n0.5,0.8").y.tolist() == [1, 0.8]
    assert read_content("x1,x2,y\n1,5,0.5\n2,7,0.1\n3,1,0.2").X.shape == (3, 2)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*',,;\t "#\n\n\n', "0", "1", "2.5", "-3", "x", "NA", "1e999"]), max_size=30))
def test_any_text_gives_a_sample_or_a_message(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("".join(tokens))
    try:
        X, y, _ = read_sample(path)
    except ValueError as error:
        assert str(error).startswith(("line ", "the "))
    else:
        assert X.size and len(X) == len(y) and np.isfinite(X).all() and np.isfinite(y).all()


@pytest.mark.parametrize("cell", ["#####", "#", "#N/A", "#DIV/0!", "#NAME?", "#NV", "NA"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("row_index", [0, 1, 3])
def test_row_that_begins_with_a_spreadsheet_error_is_not_a_comment(read_content, cell, separator, row_index):
    if (cell, separator) == ("#", "\t"):
        cell = "##"  # a single # before white space begins a comment
    rows = [*ROWS[:row_index], f"{cell},1.5,2.5", *ROWS[row_index:]]
    content = "\n".join(["a,b,cost", *rows]).replace(",", separator)

    with pytest.raises(ValueError, match=f"line {row_index + 2} has '{re.escape(cell)}' for a"):
        read_content(content)
    _, y, summary = read_content(content, drop_invalid=True)
    assert y.tolist() == [1200.25, 4, 5.5] and f"dropped lines: {row_index + 2};" in summary


@pytest.mark.parametrize(
    "content",
    [
        LABELLED + "\nMean,1,2,3\nStd,4,5,6",
        LABELLED + "\n\nmin,1,2,3\n25%,4,5,6\nSt. Dev.,1,1,1",
        LABELLED.replace("\nq", "\nSubtotal,1,2,3\nq"),
        "id,a,b,cost\n" + format_labelled_rows([1, 2, 3]) + "\nMedian,1,2,3",
        LABELLED + "\nMedelvärde,-1.75,0.375,403.25",
        CLEAN + "\nAverage,,403.25",
        CLEAN + "\n-1.75,0.38,403.25\n4.59,2.51,690.22",
        CLEAN + "\n\n-5.25,1.125,1209.75",
        "a,b,cost,note\n" + BODY + "\n1,2,3,max",
    ],
)
def test_summary_rows_are_never_points(read_content, content):
    with pytest.raises(ValueError, match=r"line \d is a summary row"):
        read_content(content)
    X, y, _ = read_content(content, drop_invalid=True)
    assert X.shape == (3, 2) and y.tolist() == [1200.25, 4, 5.5]


def test_replicate_that_equals_the_mean_is_a_point(read_content):
    assert len(read_content("x,y\n1,2\n2,4\n3,6\n2,4").y) == 4


def test_categories_named_like_statistics_are_not_summary_labels(read_content):
    content = "pooling,a,b,cost\n" + format_labelled_rows(["max", "mean", "max"])

    assert len(read_content(content, x=["a", "b"]).y) == 3


def test_summary_lists_every_skipped_line(read_content):
    content = f"Title\na,b,cost\n{ROWS[0]}\n#Second batch\n#1,2,3\n\n{ROWS[1]}\n{ROWS[2]}\nExported today"

    assert read_content(content).summary == (
        "3 points from line 3 on; variables: a, b; objective: cost; skipped lines: 1, 4, 5, 9; header: line 2"
    )


@pytest.mark.parametrize(
    ("header", "expected_columns"),
    [
        ("y,a,b", "variables: a, b; objective: y;"),
        ("a,Y,b", "variables: a, b; objective: Y;"),
        ("a,y [m],cost", "variables: a, cost; objective: y [m];"),
        ("x1,y,seconds", "variables: x1; objective: y; left out: seconds"),
        ("x,y,f", "variables: x, y; objective: f;"),
        ("cost,x1,x2", "variables: x1, x2; objective: cost;"),
    ],
)
def test_column_named_y_is_the_objective(read_content, header, expected_columns):
    assert expected_columns in read_content(f"{header}\n{BODY}").summary


@pytest.mark.parametrize("header", ["", "a;b;y\n"])
def test_semicolons_imply_decimal_commas(read_content, header):
    X, y, _ = read_content(header + "58,218;2,920;163,936\n12,500;7,125;80,250")

    assert X.tolist() == [[58.218, 2.92], [12.5, 7.125]] and y.tolist() == [163.936, 80.25]


@pytest.mark.parametrize(
    ("header", "suffix", "expected_roles"),
    [
        ("a,b,fun,phase,maxcv,cause", ",gp,0,", "variables: a, b; objective: fun;"),
        ("fun,y,fun_,phase,pruned,steps", ",gp,False,3", "variables: fun, y; objective: fun_;"),
        ("cost,angle,speed", "", "variables: angle, speed; objective: cost;"),
        ("f,angle,speed", "", "variables: f, angle; objective: speed;"),
    ],
)
def test_objective_is_detected_before_last_column(read_content, header, suffix, expected_roles):
    assert expected_roles in read_content("\n".join([header, *(row + suffix for row in ROWS)])).summary
