"""End-to-end tests of `hybridopt gui` in Chromium."""

import http.client
import re
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

LIBREOFFICE_SAMPLE = Path(__file__).with_name("data") / "libreoffice_sample.csv"  # Calc 7.4, German locale


def test_solver_minimizes_the_formula_on_screen(page):
    page.click("Formula")
    page.fill("Formula in x1, x2… or the vector x", "sum((x - 10 - i/7)^2) + 7")
    page.fill("Lower bounds", "10")
    page.fill("Upper bounds", "20")
    page.fill("Variables", "25")
    page.fill("Points", "30")
    page.click("Solver")
    page.fill("Solver's budget", "2600")  # above the budgets that take a Gaussian process, which is slow
    page.click("Run the solver")
    expected = 10 + np.arange(1, 26) / 7

    assert float(page.wait_for_text("#solver_status", r"of sum\(.*: (\S+)")[1]) == pytest.approx(7)
    page.wait_for_text("#solution_point", "x25")
    shown = re.findall(r"x\d+ = (\S+)", page.get_text("#solution_point"))
    assert list(map(float, shown)) == pytest.approx(expected, abs=1e-4)
    _, [row] = page.download()
    assert row["problem"] == "sum((x - 10 - i/7)^2) + 7"
    assert [float(row[f"x{number}"]) for number in range(1, 26)] == pytest.approx(expected, abs=1e-4)
    assert page.wait_for_image("#convergence_plot")

    page.click("Function")
    page.fill("Variables", "2")
    page.wait_for_text("#solver_status", "has not run with these settings")
    assert not page.find("#solution_point").is_displayed()
    recommendation = page.wait_for_text(
        "#recommendation", r"(?s)Himmelblau.*Recommended for this sample(.*)"
    )[1]
    assert not re.search(r"[a-z][._]\w", recommendation)  # no stored feature name


def test_download_belongs_to_the_problem_on_screen_even_during_its_analysis(page):
    page.select("Function", "Branin")
    name, [row] = page.download()
    assert (name, row["problem"], float(row["basic.upper_max"])) == ("features-branin.csv", "Branin", 15)

    page.select("Function", "Rastrigin")
    page.fill("Variables", "10")
    page.click("ela_local")
    page.wait_for_text("#landscape_status", "Computing")
    _, [row] = page.download()
    assert (row["problem"], float(row["basic.dim"])) == ("Rastrigin", 10)
    assert float(row["ela_local.costs_fun_evals"]) > 0


def test_errors_name_their_cause_and_disappear_when_corrected(page, tmp_path):
    formula_label = "Formula in x1, x2… or the vector x"
    page.click("Formula")
    for label, text, message, valid_text in [
        ("Lower bounds", "5", "lower bound of x1, 5, must be less than its upper bound, 5", "-5"),
        ("Lower bounds", "0 6", "lower bound of x2, 6,", "-5"),
        ("Upper bounds", "abc", "Upper bounds has 'abc'", "5"),
        ("Upper bounds", "", "Upper bounds has no values", "5"),
        ("Seed", "13", "ZeroDivisionError", "0"),
        (formula_label, "sinn(x1)", "sinn is an unknown function", None),
        (formula_label, "100(x2-1)", r"100\(x2 - 1\) lacks an operator", None),
        (formula_label, "", "formula is empty", None),
        (formula_label, f"open('{tmp_path}/created', 'w')", "arithmetic only", None),
    ]:
        page.fill(label, text)
        page.wait_for_text("#landscape_status", message)
        assert not page.find("#download_features").is_displayed()
        if valid_text:
            page.fill(label, valid_text)
    page.fill(formula_label, "(x1 - 1)^2 + 4*(x2 + 2)^2")

    page.wait_for_text("#feature_table", r"quad_simple.cond\s+4\n")
    assert "Error" not in page.get_text("body")
    assert not (tmp_path / "created").exists()


def test_upload_has_controls_for_columns_and_invalid_rows(page, tmp_path):
    page.upload(LIBREOFFICE_SAMPLE)
    page.select("Objective column", "Cost ($)")
    page.wait_for_text("#landscape_status", r"line 8 has '' for Cost \(\$\).*\"Drop invalid rows\"")
    page.click("Drop invalid rows")

    page.wait_for_text(
        "#landscape_status", r"variables: Temperature \(°C\), Pressure, bar;.*lines: 8, 16, 24"
    )
    _, [row] = page.download()
    assert (row["problem"], float(row["basic.observations"])) == ("libreoffice_sample.csv", 37)
    assert float(row["ela_meta.quad_simple.cond"]) == pytest.approx(400, rel=1e-3)
    page.click("Duration")
    page.wait_for_text("#landscape_status", "variables: .*, Duration; objective")

    (tmp_path / "one_row.csv").write_text("a,b,y\n1.5,2.5,3.5\n")
    page.upload(tmp_path / "one_row.csv")
    page.wait_for_text("#landscape_status", "only 1 point")

    rows = [f"{a},{b},{a + b}" for a, b in np.random.default_rng(0).random((60, 2))]
    (tmp_path / "markup.csv").write_text("\n".join(["<b>a</b>,b,<i>cost</i>", *rows]))
    page.upload(tmp_path / "markup.csv")
    assert page.download()[0] == "features-markup-csv.csv"
    page.wait_for_text("#landscape_status", "variables: <b>a</b>, b; objective: <i>cost</i>")
    assert not page.driver.find_elements("css selector", "#upload_fields b, #upload_fields i")
    assert page.wait_for_image("#landscape_plot")
    page.click("Solver")
    page.wait_for_text("#recommendation", r"(?s)markup.csv.*Recommended")


def test_batch_is_plotted_downloaded_and_hidden_when_its_settings_change(page):
    page.click("Batch")
    page.click("Select the 24 BBOB functions")
    page.wait_for_text(".selectize-input", "BBOB f24")
    page.fill("Instances", "3")
    page.click("ela_level")  # the slowest default set
    page.click("Run the batch")
    page.wait_for_text("#batch_status", "Batch of 48 samples")
    _, rows = page.download()

    assert [(row["function"], row["instance"], row["replication"]) for row in rows[1:3]] == [
        ("BBOB f1", "3", "2"),
        ("BBOB f2", "3", "1"),
    ]
    assert rows[0]["nbc.nn_nb.cor"] != rows[1]["nbc.nn_nb.cor"]
    previous = page.wait_for_image("#batch_plot")
    page.select("Highlight", "BBOB f17")
    assert page.wait_for_image("#batch_plot", previous)
    page.fill("Instances", "4")
    page.wait_for_text("#batch_status", "has not run with these settings")
    assert not page.find("#batch_table").is_displayed()


def test_two_objectives_show_their_efficient_sets(page):
    page.click("Two objectives")
    page.wait_for_text("#biobjective_status", r"(?s)Aspar.*Local efficient sets: 2, of which 1")
    page.select("Problem", "Formulas")
    page.fill("f2, in x1 and x2", "x3")
    page.wait_for_text("#biobjective_status", "in f2, the formula uses x3")
    page.fill("f2, in x1 and x2", "(x1 - 2)^2 + (x2 + 0.5)^2")
    _, rows = page.download("Download the efficient sets")
    points = np.array([[row["x1"], row["x2"]] for row in rows], dtype=float)

    assert "f2 = (x1 - 2)^2 + (x2 + 0.5)^2" in rows[0]["problem"]
    assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx([-1, -0.5, 2, -0.5], abs=0.03)
    page.wait_for_text("#interaction_table", r"efficient_set_count\s+1")
    assert page.wait_for_image("#decision_plot") != page.wait_for_image("#objective_plot")


def test_values_and_plot_are_visible_in_a_window_of_900_pixels(page):
    previous = page.wait_for_image("#landscape_plot")
    page.driver.set_window_size(900, 1000)
    page.wait_for_image("#landscape_plot", previous)
    is_unobstructed = """
        const box = arguments[0].getBoundingClientRect();
        return [[box.left + 2, box.top + 2], [box.right - 2, box.bottom - 2]].every(
            ([x, y]) => document.elementFromPoint(x, y) === arguments[0]);
    """

    for selector in ("#feature_table td:last-child", "#landscape_plot img"):
        assert page.driver.execute_script(is_unobstructed, page.find(selector)), selector
    assert page.find("#landscape_plot img").size["width"] > 400


@pytest.mark.parametrize(
    ("headers", "status"), [({}, 200), ({"Host": "other.test"}, 403), ({"Origin": "http://other.test"}, 403)]
)
def test_server_rejects_foreign_host_and_origin_headers(server, headers, status):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    connection.request("GET", "/", headers=headers)

    assert urlsplit(server.url).hostname == "127.0.0.1"
    assert connection.getresponse().status == status
    connection.close()


def test_stopped_server_is_reported(page, server):
    """This test ends the module's server, so it must be the last."""
    assert not page.find("#disconnected").is_displayed()
    server.terminate()

    page.wait_for_text("#disconnected", "The server has stopped")
