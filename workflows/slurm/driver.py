"""Starts Dask workers as Slurm jobs, and runs one streamcov command on them."""

import argparse

from dask_jobqueue import SLURMCluster
from distributed import Client

from streamcov.cli import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cores", type=int, default=1, help="of each job")
    parser.add_argument("--memory", default="4GB", help="of each job")
    parser.add_argument("--minutes", type=int, default=60, help="the wall time of each job")
    parser.add_argument("--queue")
    parser.add_argument("--interface", help="the cluster's private network, such as ib0. Default: this node alone.")
    parser.add_argument("command", nargs="+", help="after --, the arguments of streamcov")
    given = parser.parse_args()

    # Whoever reaches a Dask port can run code, so nothing listens beyond loopback unless a network is named.
    network = {"interface": given.interface} if given.interface else {"host": "127.0.0.1"}
    ((name, value),) = network.items()
    seconds = 60 * given.minutes
    cluster = SLURMCluster(
        cores=given.cores,
        processes=1,
        memory=given.memory,
        queue=given.queue,
        walltime=str(given.minutes),
        job_name="streamcov-worker",
        death_timeout=20,
        scheduler_options=network | {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            *(f"--{name}", value, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
            *("--lifetime", f"{int(0.85 * seconds)}s", "--lifetime-stagger", f"{int(0.05 * seconds)}s"),
        ],
    )
    with cluster, Client(cluster):
        cluster.adapt(minimum_jobs=given.jobs, maximum_jobs=given.jobs)  # replaces the workers that retire
        main(given.command, prog_name="streamcov")
