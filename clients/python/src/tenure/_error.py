"""The exceptions of this package."""

from grpc import StatusCode

_CODES = {code.value[0]: code for code in StatusCode}
_REFUSALS = {
    StatusCode.INVALID_ARGUMENT,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.UNAUTHENTICATED,
    StatusCode.PERMISSION_DENIED,
}


class TenureError(Exception):
    """A failure, with the gRPC status that the contract gives it."""

    def __init__(self, message: str, code: StatusCode = StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        """Lets any subclass cross a process pool, whatever its constructor takes."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


class InvalidArgument(TenureError, ValueError):
    """An option or argument breaks a rule."""

    def __init__(self, message: str) -> None:
        super().__init__(message, StatusCode.INVALID_ARGUMENT)


class Evicted(TenureError):
    """An operator evicted the candidate."""

    def __init__(self, message: str) -> None:
        super().__init__(message, StatusCode.ABORTED)


class TermOver(TenureError):
    """The term has ended, so it can neither read nor save its checkpoint."""

    def __init__(self, group: str, token: int) -> None:
        super().__init__(f"the term {token} of {group!r} is over", StatusCode.ABORTED)


class Closed(TenureError):
    """The client or the latch has been closed."""

    def __init__(self, message: str = "the client is closed") -> None:
        super().__init__(message, StatusCode.CANCELLED)


class NoBroker(TenureError):
    """Nothing listens at the address."""

    def __init__(self, address: str) -> None:
        super().__init__(f"no broker at {address}; start one with `tenure serve`", StatusCode.UNAVAILABLE)


class OtherCluster(TenureError):
    """A broker belongs to the cluster `found`, and the client or another broker does not."""

    def __init__(self, address: str, found: str, expected: str | None, witness: str = "this client") -> None:
        message = f"the broker at {address} belongs to cluster {found}, but {witness} belongs to cluster {expected}"
        super().__init__(message, StatusCode.FAILED_PRECONDITION)
        self.found = found


def from_status(number: int, message: str) -> TenureError:
    code = _CODES.get(number, StatusCode.UNKNOWN)
    return InvalidArgument(message) if code is StatusCode.INVALID_ARGUMENT else TenureError(message, code)


def unreachable(address: str, cause: object = "it does not answer") -> TenureError:
    return TenureError(f"cannot reach the broker at {address}: {cause}", StatusCode.UNAVAILABLE)


def check_size(what: str, text: str, limit: int) -> InvalidArgument | None:
    size = len(text.encode())
    return InvalidArgument(f"the {what} has {size} bytes, and the limit is {limit}") if size > limit else None


def is_refusal(error: TenureError) -> bool:
    """Whether waiting cannot cure it."""
    return error.code in _REFUSALS


def is_unserved(error: TenureError) -> bool:
    """Whether it is about the broker, and not about the call."""
    return error.code is StatusCode.UNAVAILABLE or isinstance(error, OtherCluster)


def other_cluster(error: TenureError) -> str | None:
    return error.found if isinstance(error, OtherCluster) else None


def weight(error: TenureError) -> int:
    """Of several errors the heaviest is shown: a verdict says more than a failure, and that more than an absence."""
    if isinstance(error, NoBroker):
        return 0
    return 1 if error.code is StatusCode.UNAVAILABLE else 2
