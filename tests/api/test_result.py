"""Termination statuses, and the summary, table and plot of a result."""

import itertools
import pickle
import signal
import sys
import threading
import time

import numpy as np
import pytest
from helpers import BOUNDS, RecordingObjective, evaluate_multimodal, evaluate_quadratic
from matplotlib.figure import Figure
from scipy.optimize import LinearConstraint, OptimizeResult

from hybridopt import Choice, Status, minimize


def test_target_stops_run_at_first_hit():
    result = minimize(evaluate_quadratic, BOUNDS, 1e4, target=1e-3, rng=0)
    assert (result.status, result.success) == (Status.TARGET, True)
    assert result.history.fun[-1] <= 1e-3 < result.history.fun[:-1].min()


def test_missed_target_is_not_success():
    result = minimize(evaluate_quadratic, BOUNDS, 30, target=-1, rng=0)
    assert (result.status, result.success) == (Status.BUDGET, False)
    assert "target was not reached" in result.message


def test_run_without_budget_converges():
    result = minimize(evaluate_quadratic, BOUNDS, rng=0)
    assert (result.status, result.success) == (Status.CONVERGED, True)
    assert result.nfev < 30_000 and result.fun < 1e-8


def test_no_evaluation_starts_after_max_time(monkeypatch):
    fun = RecordingObjective()
    monkeypatch.setattr(time, "monotonic", lambda: float(len(fun.points)))  # a call takes a second
    result = minimize(fun, BOUNDS, 1000, max_time=9.5, rng=0)
    assert (result.status, result.nfev) == (Status.TIME, 10)


@pytest.mark.parametrize("stop", [lambda: True, lambda: next(iter(()))], ids=["True", "StopIteration"])
def test_callback_receives_best_point_and_can_stop_run(stop):
    observed = []

    def callback(best):
        observed.append((best.nfev, best.fun, best.phase))
        assert best.fun == evaluate_multimodal(best.x)
        return best.nfev == 25 and stop()

    result = minimize(evaluate_multimodal, BOUNDS, 100, callback=callback, rng=0)
    history = result.history
    assert (result.status, result.nfev) == (Status.CALLBACK, 25)
    assert observed == list(zip(itertools.count(1), np.minimum.accumulate(history.fun), history.phase))


def test_negative_infinity_ends_run():
    result = minimize(lambda x: -np.inf if x[0] > 2 else -x[0], BOUNDS, 500, rng=0)
    assert result.fun == -np.inf == result.history.fun[-1]
    assert "nothing can improve" in result.message


def test_sigint_in_fun_keeps_finished_evaluations(default_sigint_handler):
    def fun(x):
        if len(recorder.points) == 20:
            signal.raise_signal(signal.SIGINT)
        return evaluate_multimodal(x)

    recorder = RecordingObjective(fun)
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(recorder, BOUNDS, 100, rng=0)
    assert caught.value.hybridopt_result.history.fun[:19].tolist() == recorder.values
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("function", ["parse_output", "append", "tell", "_advance_task"])
def test_sigint_in_engine_keeps_finished_evaluations(function, default_sigint_handler):
    fun = RecordingObjective()

    def send_sigint(frame, event, _):
        if event == "call" and frame.f_code.co_name == function and len(fun.points) >= 20:
            sys.setprofile(None)
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    sys.setprofile(send_sigint)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            minimize(fun, BOUNDS, 1000, rng=0)
    finally:
        sys.setprofile(None)
    assert len(fun.values) < 1000
    assert caught.value.hybridopt_result.history.fun.tolist() == fun.values


def test_summary_reports_phases_and_reason():
    result = minimize(lambda x: evaluate_multimodal(x) if x[0] > -4 else np.nan, BOUNDS, 600, rng=0)
    text = str(result)
    assert isinstance(result, OptimizeResult) and len(text.splitlines()) <= 10
    for part in ("budget was spent", "600 in ", f"{result.nfail} failed", "design", result.reason):
        assert part in text
    assert result.solver in result.history.phase and result.features
    assert str(pickle.loads(pickle.dumps(result))) == text


def test_summary_is_short_in_high_dimension():
    assert len(str(minimize(evaluate_quadratic, [(-5, 5)] * 200, 5, rng=0))) < 600


def test_history_converts_to_dataframe():
    result = minimize(evaluate_quadratic, BOUNDS, 20, rng=0)
    frame = result.history.to_dataframe()
    assert list(frame) == ["x0", "x1", "x2", "fun", "phase"]
    assert frame.iloc[frame.fun.idxmin(), :3].tolist() == result.x.tolist()


def test_dataframe_renames_colliding_column():
    result = minimize(lambda p: p["phase"] ** 2, {"phase": (0, 3), "kind": Choice(["a", "b"])}, 10, rng=0)
    frame = result.history.to_dataframe()
    assert list(frame) == ["phase", "kind", "fun", "phase_"]
    assert frame.fun.tolist() == [phase**2 for phase in frame.phase]


@pytest.mark.parametrize("sign", [1, -1])
def test_plot_shows_phases_and_best_value(sign):
    result = minimize(lambda x: sign * evaluate_multimodal(x), BOUNDS, 300, maximize=sign < 0, rng=0)
    lines = {line.get_label(): line for line in result.plot(Figure().subplots()).lines}
    best = lines.pop("best so far").get_ydata()
    assert {name: len(line.get_xdata()) for name, line in lines.items()} == {
        phase: result.history.phase.count(phase) for phase in result.history.phase
    }
    assert len({line.get_color() for line in lines.values()}) == len(lines)
    assert np.array_equal(np.diff(best) != 0, np.diff(np.minimum.accumulate(sign * result.history.fun)) != 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("fun", "options", "label"),
    [
        (lambda x: np.nan, {}, "failed"),
        (lambda x: 0.0, {}, "probe"),
        (lambda x: 1e300 * evaluate_quadratic(x), {}, "probe"),
        (evaluate_quadratic, {"constraints": LinearConstraint([[1, 1, 1]], ub=0)}, "infeasible"),
    ],
)
def test_plot_handles_degenerate_runs(fun, options, label):
    ax = minimize(fun, BOUNDS, 60, rng=0, **options).plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert label in ax.get_legend_handles_labels()[1]


def test_progress_bar_shows_count_best_value_and_phase(capsys):
    threads = threading.enumerate()
    result = minimize(lambda x: -evaluate_multimodal(x), BOUNDS, 50, maximize=True, progress=True, rng=0)
    out, err = capsys.readouterr()
    assert out == "" and "50/50" in err
    assert f"best {result.fun:.6g}, {result.history.phase[-1]}" in err
    assert threading.enumerate() == threads
