"""The engine, driven by scripted tasks in place of the scheduler's."""

import math

import numpy as np
import pytest
from helpers import run_engine, start_engine

from hybridopt import Integer, Status
from hybridopt.core.async_request import AsyncRequest
from hybridopt.core.evaluation import Derivatives, Evaluation
from hybridopt.core.requests import DerivativeRequest, EvaluationRequest
from hybridopt.engine.trial_queue import DerivativeTrial

LINE = [(0, 10)]


def create_request(*coordinates, is_repeat=False):
    return EvaluationRequest(np.array(coordinates, dtype=float)[:, None], "test", is_repeat)


def start_scripted_engine(*scripts, bounds=LINE, **options):
    """Return an engine whose task i makes the requests `scripts[i]`, and the replies to each task."""
    engine, replies = start_engine(bounds, **options), [[] for _ in scripts]

    def run_script(requests, task_replies):
        for request in requests:
            task_replies.append((yield request))

    tasks = map(run_script, scripts, replies, strict=True)
    engine.resume_with_task(next(tasks))
    engine.scheduler.create_task = tasks.__next__
    return engine, replies


def test_async_request_is_answered_by_first_result():
    first_request = AsyncRequest(np.array([[1.0], [2.0], [3.0]]), "test", np.empty((0, 1)))
    second_request = AsyncRequest(np.array([[4.0]]), "test", pending_points=np.array([[1.0], [3.0]]))
    engine, replies = start_scripted_engine([first_request, second_request, create_request(5)])
    first, second, third = (engine.ask() for _ in range(3))
    assert engine.ask(allow_new_tasks=False) is None

    engine.tell(second, Evaluation(0.0))
    fourth = engine.ask()
    assert (fourth.x, engine.ask(allow_new_tasks=False)) == (4, None)
    engine.tell(fourth, Evaluation(0.0))
    engine.tell(third, Evaluation(0.0))
    fifth = engine.ask()
    engine.tell(first, Evaluation(0.0))  # the last request does not list it
    assert engine.ask(allow_new_tasks=False) is None
    engine.tell(fifth, Evaluation(0.0))
    engine.ask()

    assert [reply.tolist() for reply in replies[0]] == [[0], [2, 1], [4]]
    assert (first_request.indices, second_request.indices) == ([None, 0, None], [None, 2, 1])


def test_reply_follows_request_order_not_completion_order():
    engine, replies = start_scripted_engine([create_request(1, 2, 3)])
    first, second, third = (engine.ask() for _ in range(3))
    for trial in (third, first, second):
        assert engine.ask(allow_new_tasks=False) is None and engine.status is None
        engine.tell(trial, Evaluation(0.0))
    assert engine.ask() is None and engine.status is Status.CONVERGED
    assert replies[0][0].tolist() == [1, 2, 0]


def test_known_point_is_answered_from_archive_unless_repeat_is_requested():
    requests = [create_request(1, 1, 2), create_request(2, 3), create_request(1, 1, is_repeat=True)]
    engine, replies = start_scripted_engine(requests)
    run_engine(engine)
    assert [reply.tolist() for reply in replies[0]] == [[0, 0, 1], [1, 2], [3, 4]]
    assert engine.counters.dispatched_count == engine.counters.evaluation_count == 5


def test_concurrent_tasks_share_pending_point_and_first_task_has_priority():
    engine, replies = start_scripted_engine([create_request(1), create_request(5)], [create_request(1, 2, 3)])
    shared, other = engine.ask(), engine.ask()
    engine.tell(shared, Evaluation(0.0))
    assert [trial.x[0] for trial in (shared, other, engine.ask(), engine.ask())] == [1, 2, 5, 3]
    assert engine.counters.pending_count == 3 and len(shared.subscribers) == 2 and replies[1] == []


def test_budget_is_charged_at_dispatch_and_can_be_raised():
    engine, _ = start_scripted_engine([create_request(1, 2, 3)], budget=2)
    assert engine.ask() and engine.ask() and engine.ask() is None
    assert (engine.status, engine.counters.evaluation_count) == (Status.BUDGET, 0)
    engine.set_budget(3)
    assert engine.ask().x[0] == 3


def test_requeued_trials_are_refunded_and_keep_their_order():
    engine, _ = start_scripted_engine([create_request(1, 2, 3)], budget=2)
    trials = [engine.ask(), engine.ask()]
    assert engine.ask() is None
    engine.requeue_trials(trials)
    assert (engine.status, engine.counters.dispatched_count) == (None, 0)
    assert [engine.ask(), engine.ask()] == trials


def test_requeue_does_not_undo_requested_stop():
    engine = start_engine()
    trial = engine.ask()
    engine.request_stop(Status.BUDGET)
    engine.requeue_trials([trial])
    assert engine.ask() is None


@pytest.mark.parametrize("is_charged", [False, True])
def test_supplied_evaluation_answers_queued_trial(is_charged):
    engine, replies = start_scripted_engine([create_request(1, 2)])
    trial = engine.ask()
    engine.supply_evaluation(np.array([2.0]), Evaluation(0.0), is_charged=is_charged)
    engine.tell(trial, Evaluation(1.0))
    assert engine.ask() is None and replies[0][0].tolist() == [1, 0]
    assert engine.counters.dispatched_count == 1 + is_charged


def test_derivatives_cost_no_budget():
    engine, replies = start_scripted_engine([create_request(4), DerivativeRequest(0, np.ones(1))])
    engine.tell(engine.ask(), Evaluation(16.0))
    trial, derivatives = engine.ask(), Derivatives(np.array([8.0]))
    assert isinstance(trial, DerivativeTrial) and trial.x[0] == 4
    engine.tell_derivatives(trial, derivatives)
    assert engine.ask() is None and replies[0][1] is derivatives
    assert engine.counters.dispatched_count == 1 and engine.archive.gradients[0][0] == 8


def test_redundant_requests_are_filled_with_unseen_points_until_grid_is_exhausted():
    engine, _ = start_scripted_engine([create_request(1)] * 1000, bounds={"n": Integer(1, 4)})
    run_engine(engine)
    assert sorted(engine.archive.x[: engine.archive.count, 0]) == [1, 2, 3, 4]
    assert engine.status is Status.CONVERGED and engine.archive.phases == ["test"] + ["fill"] * 3


def test_target_status_survives_later_results_and_stop_requests():
    engine = start_engine(target=1.0)
    trials = [engine.ask() for _ in range(3)]
    engine.tell(trials[0], Evaluation(math.nan))
    assert engine.status is None
    engine.tell(trials[1], Evaluation(1.0))
    engine.tell(trials[2], Evaluation(5.0))
    engine.request_stop(Status.CALLBACK)
    assert engine.ask() is None and engine.status is Status.TARGET
    engine.request_stop(Status.UNFINISHED)
    assert engine.status is Status.UNFINISHED


def test_expired_time_limit_allows_one_evaluation():
    engine = start_engine()
    engine.set_time_limit(-1.0)
    run_engine(engine)
    assert (engine.status, engine.archive.count) == (Status.TIME, 1)


def test_listeners_see_updated_ranking():
    engine, _ = start_scripted_engine([create_request(3, 1, 2)])
    calls = []
    engine.add_listener(lambda index: calls.append((index, engine.ranking.best_index)))
    run_engine(engine, lambda x: x[0])
    assert calls == [(0, 0), (1, 1), (2, 1)]
