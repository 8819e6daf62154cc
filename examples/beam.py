"""A simulator that uses files, for `hybridopt run` to tune: a steel cantilever with a hollow section.

hybridopt run --param height=20:200 --param wall=1:9 --template examples/beam.ini.template \\
    --output beam.out --objective mass --constraint 'stress<=160' --constraint 'deflection<=5' \\
    -- python examples/beam.py examples/beam.ini
"""

import configparser
import sys
from pathlib import Path

DENSITY, YOUNGS_MODULUS = 7.85e-6, 210e3  # kg/mm³ and MPa


def simulate_beam(length: float, width: float, height: float, wall: float, load: float) -> str:
    """Return the report for a load in newtons at the free end. Lengths are in millimetres."""
    inner_width, inner_height = width - 2 * wall, height - 2 * wall
    area_moment = (width * height**3 - inner_width * inner_height**3) / 12
    return (
        f"mass       = {DENSITY * length * (width * height - inner_width * inner_height):.12g} kg\n"
        f"stress     = {load * length * height / 2 / area_moment:.12g} MPa\n"
        f"deflection = {load * length**3 / 3 / YOUNGS_MODULUS / area_moment:.12g} mm\n"
    )


if __name__ == "__main__":
    settings = configparser.ConfigParser()
    settings["beam"] = {"length": "1000", "width": "40", "height": "80", "wall": "4", "load": "2000"}
    settings.read(sys.argv[1:])
    report = simulate_beam(**{name: float(text) for name, text in settings["beam"].items()})
    Path("beam.out").write_text(report)
