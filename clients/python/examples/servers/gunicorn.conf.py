"""Runs a job twice a second in one worker of all servers: `gunicorn --workers 2 billing:app`, in this folder."""

from typing import Any

from billing import bill

import tenure


def post_worker_init(worker: Any) -> None:
    worker.tenure = tenure.Client()
    worker.tenure.every("billing", 0.5, lambda term, tick: bill(term.token, tick))


def worker_exit(server: object, worker: Any) -> None:
    """Lets a running job finish before Python begins to exit, which shuts down `concurrent.futures`."""
    if hasattr(worker, "tenure"):  # gunicorn also calls this in the master, and for a worker that failed to start.
        worker.tenure.close()
