import re
import runpy
from pathlib import Path

from hybridopt._models.tree_ensemble import Forest
from hybridopt.features.additional_properties import ADDITIONAL_PROPERTIES
from hybridopt.features.high_level import PROPERTIES
from hybridopt.selectors.property_training import (
    additional_study,
    disc_packing,
    funnel_study,
    measured_samples,
)

SCRIPT_DIRECTORY = Path(__file__).parents[3] / "features"


def run_script(monkeypatch, name, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(str(SCRIPT_DIRECTORY / name), run_name="__main__")


def test_train_script_writes_model_that_beats_majority_class(monkeypatch, tmp_path):
    monkeypatch.setattr(funnel_study, "TREE_COUNT", 20)
    monkeypatch.setattr(disc_packing, "DISC_COUNTS", (3,))
    model_path, report_path = tmp_path / "model.npz", tmp_path / "report.md"
    run_script(
        monkeypatch,
        "train.py",
        "--problems",
        150,
        "--repeats",
        1,
        "--model",
        model_path,
        "--report",
        report_path,
    )
    accuracy, majority = re.search(r"\| funnel \| ([\d.]+)% \| ([\d.]+)%", report_path.read_text()).groups()

    assert Forest.load(model_path).outputs == PROPERTIES
    assert float(accuracy) > float(majority) + 20
    assert "| 3 | 6 |" in report_path.read_text()  # discs and variables


def test_additional_script_writes_model_that_beats_chance(monkeypatch, tmp_path):
    monkeypatch.setattr(additional_study, "TREE_COUNT", 20)
    monkeypatch.setattr(measured_samples, "DIMENSION_PERCENTAGES", {2: 100})
    families = dict.fromkeys(["bowl", "separable", "terrain", "peaks"], 1)
    monkeypatch.setattr(measured_samples, "FAMILY_WEIGHTS", families)
    model_path, report_path = tmp_path / "model.npz", tmp_path / "report.md"
    sizes = ["--problems", 100, "--instances", 1, "--dimensions", 2]
    run_script(monkeypatch, "train_additional.py", *sizes, "--model", model_path, "--report", report_path)
    cross_validated_auc = re.search(r"\| homogeneous \|.* ([\d.]+) \|", report_path.read_text())[1]

    assert Forest.load(model_path).outputs == ADDITIONAL_PROPERTIES
    assert float(cross_validated_auc) > 0.7
