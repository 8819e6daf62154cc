"""The search for the Pareto front of several objectives."""
