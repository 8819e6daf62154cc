"""`hybridopt features`."""

import csv
import json
from pathlib import Path

import pytest

from hybridopt.cli import main

SPHERE = Path(__file__).parents[1] / "features" / "flacco" / "sphere_d2.csv"


def test_json_matches_flacco_and_is_strict(capsys):
    reference = json.loads(SPHERE.with_suffix(".json").read_text())["exact"]
    options = "--json --blocks 3 --lower -5 --upper 5 5 --control ic.nn.start=0 --properties"

    assert main(["features", str(SPHERE), *options.split()]) == 0
    out, err = capsys.readouterr()
    features = json.loads(out, parse_constant=pytest.fail)
    for name in ("ic.h.max", "cm_angle.angle.mean", "ela_meta.lin_simple.intercept", "bt.min.diffs.mean"):
        assert features[name] == pytest.approx(reference[name])
    assert features["landscape.funnel"] > 0.9 and "variables: x1, x2; objective: y" in err


def test_table_and_csv_formats_hold_the_features(tmp_path, capsys):
    main(["features", str(SPHERE), "--sets", "basic", "--y", "x1"])
    main(["features", str(SPHERE), "--sets", "basic,pca", "-o", str(tmp_path / "out.csv")])
    table = dict(map(str.split, capsys.readouterr().out.splitlines()))
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())

    assert float(table["basic.objective_min"]) < -4 < 3 < float(row["basic.objective_min"])


@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.json"])
@pytest.mark.parametrize("options", [["--properties"], ["--y", "x2,y", "--sets", "basic,ela_distr"]])
def test_output_replaces_an_earlier_output(tmp_path, name, options):
    arguments = ["features", str(SPHERE), "-o", str(tmp_path / name)]

    assert main([*arguments, *options]) == main([*arguments, "--sets", "basic"]) == 0
    assert "ela_distr" not in (tmp_path / name).read_text()
