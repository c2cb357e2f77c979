"""A client belongs to the process that made it. Servers that fork workers must not elect their master."""

import inspect
import itertools
import sys

from grpc import StatusCode

from tenure._error import TenureError

ADVICE = (
    "make the client in the worker: under gunicorn, "
    "make it in the `post_worker_init` hook of gunicorn.conf.py, and close it in `worker_exit`"
)


def refuse_in_master() -> None:
    """A master that joined while it preloads the application would hold the lead, and no worker could use it."""
    if "gunicorn.arbiter" not in sys.modules:
        return
    calls, frame = [], inspect.currentframe()
    while frame:
        calls.append((frame.f_globals.get("__name__"), frame.f_code.co_name))
        frame = frame.f_back
    if any(called == "wsgi" and caller == "gunicorn.arbiter" for (_, called), (caller, _) in itertools.pairwise(calls)):
        message = f"with --preload, gunicorn's master would lead in place of a worker; {ADVICE}"
        raise TenureError(message, StatusCode.FAILED_PRECONDITION)
