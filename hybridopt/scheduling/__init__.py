"""The choice of the phase or solver that runs next."""
