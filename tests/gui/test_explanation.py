from importlib.resources import as_file, files

from hybridopt.gui.explanation import describe_feature, explain_choice
from hybridopt.selectors import Selector


def test_every_feature_of_the_pretrained_selector_has_a_description():
    with as_file(files("hybridopt._models") / "pretrained_selector.npz") as path:
        names = Selector.load(path).features

    assert names
    assert [name for name in names if describe_feature(name) == name] == []


def test_reason_has_descriptions_instead_of_stored_names():
    assert explain_choice("cma", "mainly for ela_meta.quad_simple.cond and dimension") == (
        "CMA-ES (cma): mainly for the conditioning of a quadratic model and the number of variables"
    )
    assert explain_choice("custom", "mainly for disp.diff_mean_02 and disp.ratio_mean_05") == (
        "custom: mainly for how closely the best points lie together"
    )
