"""A program for `hybridopt run` to tune: an oven under PID control. It prints the cost of one heat-up.

hybridopt run --param kp=0.01:10:log --param ki=1e-4:1:log --param kd=0:200 --workers 2 \\
    -- python examples/oven.py --kp {kp} --ki {ki} --kd {kd}
"""

import argparse


def simulate_heating(kp: float, ki: float, kd: float) -> float:
    """The mean distance, in kelvin, from 180 °C over ten minutes. Overshoot counts five times."""
    element = air = sensed = 20.0
    integral = total_error = 0.0
    for _ in range(600):
        error, sensor_rate = 180 - sensed, (air - sensed) / 8
        integral += ki * error
        power = min(max(kp * error + integral - kd * sensor_rate, 0.0), 100.0)  # per cent
        element += (20 + 4 * power - element) / 30
        air += (element - air) / 60
        sensed += sensor_rate
        total_error += max(180 - air, 5 * (air - 180))
    return total_error / 600


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Simulate an oven under PID control.")
    for name, default in (("kp", 1.0), ("ki", 0.005), ("kd", 0.0)):
        parser.add_argument(f"--{name}", type=float, default=default)
    print("cost:", simulate_heating(**vars(parser.parse_known_args()[0])))
