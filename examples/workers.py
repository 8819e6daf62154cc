"""Plan one lockdown to minimize the peak of an epidemic, simulating on two worker processes.

A simulation that times out or crashes counts as one failed evaluation.
"""

import hybridopt

LOCKDOWN_BUDGET = 30  # the days of the lockdown times the fraction of contacts that it prevents
TIME_STEP = 0.1  # days


def compute_peak_prevalence(plan):
    """Return the maximum infected fraction of the population in an SIR model."""
    susceptible, infected, peak = 0.9999, 0.0001, 0.0
    end = plan["start"] + LOCKDOWN_BUDGET / plan["strictness"]
    for step in range(4000):
        # The fraction of this time step that lies within the lockdown.
        lockdown_fraction = max(min(end / TIME_STEP, step + 1) - max(plan["start"] / TIME_STEP, step), 0)
        new_infections = (
            0.3 * (1 - lockdown_fraction * plan["strictness"]) * susceptible * infected * TIME_STEP
        )
        susceptible, infected = (
            susceptible - new_infections,
            infected + new_infections - 0.1 * infected * TIME_STEP,
        )
        peak = max(peak, infected)
    return peak


print(
    hybridopt.minimize(
        compute_peak_prevalence, {"start": (0, 100), "strictness": (0.1, 0.9)}, 100, workers=2, timeout=10
    )
)
