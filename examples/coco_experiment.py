"""A plain COCO experiment. Widen the suite and the budget for a real one; cocopp reads the result."""

import cocoex

import hybridopt

BUDGET = 200  # evaluations per dimension

suite = cocoex.Suite("bbob", "", "dimensions:2,3 function_indices:1,8,15 instance_indices:1")
observer = cocoex.Observer("bbob", "result_folder: hybridopt algorithm_name: hybridopt")


def solve_problem(problem):
    """The observer hears of each restart without further code."""
    budget = BUDGET * problem.dimension
    hybridopt.minimize(problem, budget=budget, rng=problem.index, callback=lambda _: problem.final_target_hit)


for problem in suite:
    problem.observe_with(observer)
    solve_problem(problem)
    outcome = "solved" if problem.final_target_hit else "not solved"
    print(f"{problem.id}: {outcome} after {problem.evaluations} evaluations")

print(f"Now run: python -m cocopp {observer.result_folder}")
