"""Puts the Python client behind the line protocol of ../README.md."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable

import tenure
from tenure.v1 import leadership_pb2 as pb

output = threading.Lock()


def emit(*fields: object, nanos: int | None = None) -> None:
    line = " ".join(str(field) or "-" for field in (*fields, nanos or time.monotonic_ns()))
    with output:
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def report(group: str, error: Exception) -> None:
    if not isinstance(error, tenure.Closed):
        emit(
            "error", group, error.code.name if isinstance(error, tenure.TenureError) else "UNKNOWN", *str(error).split()
        )


def attempt(group: str, work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        report(group, error)


def background(group: str, work: Callable[[], object]) -> None:
    threading.Thread(target=attempt, args=(group, work), daemon=True).start()


def parse(words: Iterable[str]) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in words)}


def candidate(options: dict[str, str]) -> tenure.Candidate:
    described: tenure.Candidate = {
        "priority": int(options.get("priority", 0)),
        "preempt": "preempt" in options,
        "value": options.get("value", ""),
    }
    if "slots" in options:
        described["slots"] = int(options["slots"])
    return described


def save(term: tenure.Term, value: str) -> None:
    term.save("" if value == "-" else value)
    emit("saved", term.group, term.token, value)


def restore(term: tenure.Term) -> None:
    value = term.checkpoint()
    emit("restored", term.group, term.token, "none" if value is None else value)


def show(group: str, news: tenure.Observation | tenure.Overview | tenure.Failed) -> None:
    match news:
        case tenure.Observation(state, leader):
            emit("observed", group, state.value, *((leader.id, leader.token, leader.value) if leader else ()))
        case tenure.Complete(groups) | tenure.Changed(groups):
            for name, observation in groups.items():
                show(name, observation)
            if isinstance(news, tenure.Complete):
                emit("overview", group, "complete", len(groups))
        case tenure.Unknown():
            emit("overview", group, "unknown")
        case tenure.Failed(error):
            report(group, error)


class Driver:
    """Each `do_` method is a command that returns at once, and each `ask_` method one that gets a thread."""

    def __init__(self, client: tenure.Client) -> None:
        self.client = client
        self.latches: dict[str, tenure.Latch] = {}
        self.selectors: dict[str, tenure.Selector] = {}
        self.terms: dict[str, tenure.Term] = {}

    def obey(self, command: str, group: str = "-", *arguments: str) -> None:
        if ask := getattr(self, f"ask_{command}", None):
            background(group, lambda: ask(group, *arguments))
        else:
            attempt(group, lambda: getattr(self, f"do_{command}")(group, *arguments))

    def do_join(self, group: str, *words: str) -> None:
        options = parse(words)
        callback, _, delay = options.get("callback", "").partition(":")

        def listen(event: tenure.Event) -> None:
            match event:
                case tenure.Waiting():
                    emit("waiting", group)
                case tenure.Elected(token):
                    emit("elected", group, token)
                case tenure.Lost(token, reason):
                    emit("lost", group, token, reason)
                case tenure.Failed(error):
                    report(group, error)
            if callback == "slow":
                time.sleep(int(delay) / 1000)
            elif callback == "throw":
                raise RuntimeError("the callback was told to throw")

        self.selectors.pop(group, None)
        self.latches[group] = self.client.latch(group, listen, **candidate(options))

    def do_many(self, prefix: str, count: str) -> None:
        for index in range(int(count)):
            self.do_join(f"{prefix}{index}")

    def do_select(self, group: str, *words: str) -> None:
        options = parse(words)
        requeue = "requeue" in options
        self._keep(group, self.client.select(group, self._task(group, options), requeue=requeue, **candidate(options)))

    def do_spread(self, name: str, shards: str, *words: str) -> None:
        self._keep(name, self.client.spread(name, int(shards), self._task(name, parse(words))))

    def do_leave(self, group: str) -> None:
        self._leave(group, [self.latches.get(group) or self.selectors[group]])

    def do_leavemany(self, prefix: str, count: str) -> None:
        self._leave(prefix, [self.latches[f"{prefix}{index}"] for index in range(int(count))])

    def do_publish(self, group: str, value: str = "") -> None:
        self.latches[group].publish(value)

    def do_observemany(self, prefix: str, count: str) -> None:
        for index in range(int(count)):
            self.client.observe(f"{prefix}{index}", functools.partial(show, f"{prefix}{index}"))

    def ask_ready(self, _: str) -> None:
        self.client.ready()
        emit("ready", "-")

    def ask_poll(self, group: str) -> None:
        latch = self.latches.get(group)
        while True:
            asked = time.monotonic_ns()
            term = self.terms.get(group)
            if token := latch.token if latch else term and term.is_valid() and term.token:
                emit("acts", group, token, nanos=asked)
            time.sleep(0.001)

    def ask_lead(self, group: str, *words: str) -> None:
        options = parse(words)
        timeout = int(options["wait"]) / 1000 if "wait" in options else None
        try:
            with self.client.lead(group, timeout=timeout, **candidate(options)) as term:
                self._task(group, options)(term)
        except TimeoutError:
            emit("busy", group)

    def ask_save(self, group: str, value: str) -> None:
        save(self.terms[group], value)

    def ask_checkpoint(self, group: str) -> None:
        found = self.client.checkpoint(group)
        emit("checkpoint", group, *((found.token, found.value) if found else (0, "none")))

    def ask_work(self, group: str, *words: str) -> None:
        if not self.latches[group].run_if_leader(self._task(group, parse(words), "working", "worked")):
            emit("skipped", group)

    def ask_await(self, group: str, timeout: str) -> None:
        emit("awaited", group, str(self.latches[group].wait(int(timeout) / 1000)).lower())

    def ask_observe(self, group: str) -> None:
        for observation in self.client.observe(group):
            show(group, observation)

    def ask_overview(self, prefix: str) -> None:
        for overview in self.client.observe_prefix(prefix):
            show(prefix, overview)

    def ask_participants(self, group: str) -> None:
        emit("participants", group, ",".join(member.id for member in self.client.participants(group)))

    def ask_groups(self, prefix: str) -> None:
        emit("groups", prefix, len(self.client.groups(prefix)))

    def ask_check(self, group: str, token: str) -> None:
        emit("checked", group, str(self.client.check_token(group, int(token))).lower())

    def ask_transfer(self, group: str, to: str = "") -> None:
        leader = self.client.transfer(group, to)
        emit("transferred", group, leader.id if leader else "")

    def ask_force(self, group: str, to: str = "") -> None:
        emit("transferred", group, self.client.call(pb.TransferRequest(group=group, to=to, force=True)).leader.id)

    def ask_evict(self, group: str, who: str) -> None:
        self.client.evict(group, who)
        emit("evicted", group)

    def ask_close(self, _: str) -> None:
        self.client.close()
        self.client.close()
        emit("closed", "-")

    def _task(
        self, group: str, options: dict[str, str], began: str = "elected", ended: str = "lost"
    ) -> Callable[[tenure.Term], None]:
        def task(term: tenure.Term) -> None:
            self.terms[term.group] = self.terms[group] = term
            if term.slot is not None:
                emit("slot", term.group, term.slot)
            emit(began, term.group, term.token)
            if "restore" in options:
                attempt(group, lambda: restore(term))
            if term.wait(int(options["hold"]) / 1000 if "hold" in options else None):
                emit("stopping", term.group, term.token, term.reason)
            time.sleep(int(options.get("linger", 0)) / 1000)
            if "finally" in options:
                attempt(group, lambda: save(term, options["finally"]))
            emit(ended, term.group, term.token, term.reason or tenure.Reason.RESIGNED)
            if "fail" in options:
                raise RuntimeError("the task was told to fail")

        return task

    def _keep(self, group: str, selector: tenure.Selector) -> None:
        self.latches.pop(group, None)
        self.selectors[group] = selector
        background(group, selector.wait_closed)

    def _leave(self, name: str, candidates: list[tenure.Latch | tenure.Selector]) -> None:
        before = time.monotonic_ns()
        for each in candidates:
            each.close(wait=False)
        emit("left", name, nanos=before)

        def wait() -> None:
            for each in candidates:
                each.close()
            emit("closed", name)

        background(name, wait)


def main(brokers: str, lease_ms: str, id: str) -> None:
    try:
        client = tenure.Client(
            brokers,
            id=id,
            lease=int(lease_ms) / 1000 or 5,
            cluster_id=os.environ.get("TENURE_CLUSTER_ID"),
            tls=bool(os.environ.get("TENURE_TLS")),
            ca=os.environ.get("TENURE_TLS_CA"),
            certificate=os.environ.get("TENURE_TLS_CERT"),
            key=os.environ.get("TENURE_TLS_KEY"),
            bearer_token=os.environ.get("TENURE_BEARER_TOKEN"),
            bearer_token_file=os.environ.get("TENURE_BEARER_TOKEN_FILE"),
        )
    except tenure.TenureError as error:
        report("-", error)
        sys.exit(1)
    with client:
        driver = Driver(client)
        if "TENURE_SKIP_READY" not in os.environ:
            driver.obey("ready")
        for line in sys.stdin:
            if words := line.split():
                driver.obey(*words)
    output.acquire()  # No thread may be inside the output's buffer when the interpreter flushes it at exit.


if __name__ == "__main__":
    main(*sys.argv[1:])
