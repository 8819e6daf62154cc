"""Classic design problems, which return the cost and the constraint values (feasible where <= 0)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hybridopt._utils.typing import FloatArray

Simulation = Callable[[FloatArray], tuple[float, Sequence[float]]]


@dataclass(frozen=True)
class ConstrainedProblem:
    simulate: Simulation
    bounds: FloatArray
    f_best: float
    integer_count: int = 0  # the integer variables come first
    x0: FloatArray | None = None


def simulate_welded_beam(x: FloatArray) -> tuple[float, Sequence[float]]:
    """Fabrication cost under shear, bending, deflection and buckling constraints (inches, pounds)."""
    weld, length, height, width = x
    load, span, young, rigidity = 6000.0, 14.0, 30e6, 12e6
    throat = math.sqrt(2) * weld * length
    radius = math.hypot(length, weld + height) / 2
    inertia = 2 * throat * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct, torsion = load / throat, load * (span + length / 2) * radius / inertia
    shear = math.sqrt(direct**2 + direct * torsion * length / radius + torsion**2)
    buckling = 4.013 * young * height * width**3 / (6 * span**2)
    buckling *= 1 - height / (2 * span) * math.sqrt(young / (4 * rigidity))
    bar = 0.04811 * height * width * (span + length)
    return 1.10471 * weld**2 * length + bar, (
        shear / 13600 - 1,
        6 * load * span / (width * height**2) / 30000 - 1,
        4 * load * span**3 / (young * height**3 * width) / 0.25 - 1,
        1 - buckling / load,
        weld - width,
        0.125 - weld,
        (0.10471 * weld**2 + bar) / 5 - 1,
    )


def simulate_spring(x: FloatArray) -> tuple[float, Sequence[float]]:
    wire, coil, turns = x
    stress = (4 * coil - wire) * coil / (12566 * wire**3 * (coil - wire + 1e-300)) + 1 / (5108 * wire**2)
    return (turns + 2) * coil * wire**2, (
        1 - coil**3 * turns / (71785 * wire**4),
        stress - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    )


def simulate_pressure_vessel(x: FloatArray) -> tuple[float, Sequence[float]]:
    """The plates' thicknesses are in sixteenths of an inch."""
    shell, head, radius, length = x[0] / 16, x[1] / 16, x[2], x[3]
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += shell**2 * (3.1661 * length + 19.84 * radius)
    volume = math.pi * radius**2 * (length + 4 * radius / 3)
    return cost, (0.0193 * radius - shell, 0.00954 * radius - head, 1 - volume / 1296000)


def simulate_speed_reducer(x: FloatArray) -> tuple[float, Sequence[float]]:
    teeth, face, module, length1, length2, shaft1, shaft2 = x
    pitch = module * teeth
    weight = 0.7854 * face * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
    weight += 7.4777 * (shaft1**3 + shaft2**3) - 1.508 * face * (shaft1**2 + shaft2**2)
    weight += 0.7854 * (length1 * shaft1**2 + length2 * shaft2**2)
    return weight, (
        27 / (face * module * pitch) - 1,
        397.5 / (face * pitch**2) - 1,
        1.93 * length1**3 / (pitch * shaft1**4) - 1,
        1.93 * length2**3 / (pitch * shaft2**4) - 1,
        math.sqrt((745 * length1 / pitch) ** 2 + 16.9e6) / (110 * shaft1**3) - 1,
        math.sqrt((745 * length2 / pitch) ** 2 + 157.5e6) / (85 * shaft2**3) - 1,
        pitch / 40 - 1,
        5 * module / face - 1,
        face / (12 * module) - 1,
        (1.5 * shaft1 + 1.9) / length1 - 1,
        (1.1 * shaft2 + 1.9) / length2 - 1,
    )


VESSEL = ConstrainedProblem(
    simulate_pressure_vessel, np.array([(1, 99), (1, 99), (10, 200), (10, 200.0)]), 6059.714335, 2
)
REDUCER = ConstrainedProblem(
    simulate_speed_reducer,
    np.array([(17, 28), (2.6, 3.6), (0.7, 0.8), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5.0, 5.5)]),
    2994.471066,
    1,
)

# The continuous variants are for SLSQP, which does not support integer variables.
DESIGNS = {
    "welded_beam": ConstrainedProblem(
        simulate_welded_beam, np.array([(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)]), 1.724852309
    ),
    "spring": ConstrainedProblem(
        simulate_spring, np.array([(0.05, 2), (0.25, 1.3), (2, 15)]), 0.012665232788
    ),
    "pressure_vessel": VESSEL,
    "pressure_vessel_continuous": replace(VESSEL, f_best=5885.332774, integer_count=0),
    "speed_reducer": REDUCER,
    "speed_reducer_continuous": replace(REDUCER, integer_count=0),
}
