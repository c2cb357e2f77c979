"""Runs a job twice a second in one worker of all servers: `gunicorn --workers 2 billing:app`, in this folder."""

from billing import bill

import tenure


def post_worker_init(worker: object) -> None:
    tenure.Client().every("billing", 0.5, lambda term, tick: bill(term.token, tick))
