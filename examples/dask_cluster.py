"""Find the most stable shape of three argon atoms, on a Dask cluster. Needs the `dask` extra."""

import numpy as np
from dask.distributed import Client, LocalCluster
from scipy.spatial.distance import pdist

import hybridopt


def compute_energy(x):
    """Lennard-Jones, in units of the depth of one pair's well. The minimum is -3."""
    inverse_sixth_powers = pdist(x.reshape(-1, 3)) ** -6
    return 4 * np.sum(inverse_sixth_powers**2 - inverse_sixth_powers)


if __name__ == "__main__":
    # For a real cluster, write Client("tcp://scheduler:8786"), or use dask-jobqueue.
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        print(hybridopt.minimize(compute_energy, [(-1, 1)] * 9, 250, workers=client, rng=0))
