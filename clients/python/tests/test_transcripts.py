"""The session and the watch agree line for line with the Rust client's. See tests/suites/transcripts/README.md."""

import re
from pathlib import Path

import pytest

import tenure
from tenure._error import NoBroker, OtherCluster, from_status
from tenure._link import Address
from tenure._session import Config, Session
from tenure._watch import Watch
from tenure.v1 import leadership_pb2 as pb

TEXT = (Path(__file__).parents[3] / "tests/suites/transcripts/transcripts.txt").read_text(encoding="utf-8")
TRANSCRIPTS = re.split(r"\n(?=session |watch )", TEXT.strip())


@pytest.mark.parametrize("index", range(len(TRANSCRIPTS)))
def test_a_transcript_is_replayed(index):
    heading, *steps = TRANSCRIPTS[index].strip().split("\n> ")
    kind, entries, id, lease, margin, salt, cluster = heading.split(" ")
    config = Config(int(entries), given(cluster), id, int(lease), int(margin), bytes.fromhex(salt))
    watch, session, keys = Watch(config), Session(config), []
    assert steps
    for step in steps:
        line, *expected = step.split("\n< ")
        now, *words = line.split(" ")
        outputs = (
            step_watch(watch, int(now), words) if kind == "watch" else step_session(session, keys, int(now), words)
        )
        assert list(outputs) == expected, line


def step_session(session, keys, now, words):
    match words:
        case ["addresses", *addresses]:
            session.link.set_addresses([parse_address(word) for word in addresses if word])
        case ["enter", mode, join]:
            keys.append(session.enter(now, decode(pb.Join, join), mode == "latch"))
            yield f"key {keys[-1]}"
        case ["publish", key, value]:
            if error := session.publish(now, int(key), given(value) or ""):
                yield f"error {code(error)}"
        case ["hold", key]:
            if (token := session.hold(now, int(key))) is not None:
                yield f"held {token}"
        case ["start" | "close" | "resign" | "release" as method, *numbers]:
            getattr(session, method)(now, *map(int, numbers))
        case ["fail", key]:
            session.seats.fail(int(key))
        case ["listened", key, token]:
            session.listeners_returned(now, int(key), int(token))
        case ["learn", cluster]:
            session.learn_cluster(cluster)
        case ["note", address, cause]:
            session.note_answer(now, parse_address(address), given(cause) and parse_error(cause))
        case ["open", attempt]:
            yield from request(session.open(now, int(attempt)))
        case ["poll"]:
            # The connection polls only when the session says that it has something.
            is_announced, deadline = session.has_request(), session.deadline
            polled = session.poll_request(now)
            assert is_announced or not polled or deadline != session.deadline
            yield from request(polled)
        case _:
            step_either(session, pb.SessionResponse, now, words)
    yield from orders(session.link)
    while session.seats.notices:
        key, kind, token, reason, error, shard, new_key = session.seats.notices.popleft()
        if kind == "offered":
            keys.append(new_key)
        known = {"offered": [new_key, shard], "slot": [shard], "elected": [token], "stop": [token, reason]}
        details = known.get(kind, [code(error)] if error else [])
        yield " ".join(map(str, [key, kind, *details]))
    errors = [error and code(error) for error in (session.link.trouble, session.seats.refusal(), session.outcome)]
    state = [session.poll_timeout(), session.deadline, session.cluster_id, *errors, *answers(session, keys, now)]
    yield " ".join(["state", *map(shown, state)])


def answers(session, keys, now):
    """Each answer is asked for just before and at each moment at which the clock alone can change it."""
    for key in keys:
        if (token := session.token(now, key)) is not None:
            edges = session.deadline - session.config.stop_margin, session.deadline
            moments = [max(moment, now) for edge in edges for moment in (edge - 1, edge)]
            yield f"{key}:{token}:{sum(session.token(moment, key) is not None for moment in moments)}"


def step_watch(watch, now, words):
    match words:
        case ["addresses", *addresses]:
            watch.link.set_addresses([parse_address(word) for word in addresses if word])
        case ["subscribe", kind, name]:
            yield f"key {watch.subscribe(now, name, kind == 'prefix')}"
        case ["unsubscribe", key]:
            watch.unsubscribe(int(key))
        case ["poll"]:
            yield from request(watch.poll_request())
        case _:
            step_either(watch, pb.WatchResponse, now, words)
    yield from orders(watch.link)
    while watch.news:
        key, news = watch.news.popleft()
        yield f"{key} {describe(news)}"
    yield f"state {shown(watch.poll_timeout())}"


def step_either(part, response_type, now, words):
    match words:
        case ["timeout"]:
            part.handle_timeout(now)
        case ["response", attempt, response]:
            part.handle_response(now, int(attempt), decode(response_type, response))
        case ["end", attempt, cause]:
            part.handle_end(now, int(attempt), parse_error(cause))
        case _:
            pytest.fail(f"unknown input {words}")


def orders(link):
    while link.orders:
        match link.orders.popleft():
            case (attempt, None):
                yield f"abandon {attempt}"
            case (attempt, (entry, text)):
                yield f"connect {attempt} {entry}={text}"
            case error:
                yield f"warn {code(error)}"


def describe(news):
    match news:
        case tenure.Observation(state, leader):
            return f"led:{leader.token}" if leader else state.value
        case tenure.Failed(error):
            return f"refused {code(error)}"
        case tenure.Unknown():
            return "unknown"
    groups = "".join(f" {name}={describe(state)}" for name, state in sorted(news.groups.items()))
    return type(news).__name__.lower() + groups


def request(message):
    return [] if message is None else [f"request {message.SerializeToString().hex() or '-'}"]


def code(error):
    return "closed" if isinstance(error, tenure.Closed) else str(error.code.value[0])


def shown(value):
    return "-" if value is None else str(value)


def given(word):
    return None if word == "-" else word


def decode(message_type, word):
    return message_type.FromString(bytes.fromhex(given(word) or ""))


def parse_address(word):
    entry, text = word.split("=", 1)
    return Address(int(entry), text)


def parse_error(word):
    if word.startswith("cluster:"):
        return OtherCluster("", word.removeprefix("cluster:"), "")
    return NoBroker("") if word == "absent" else from_status(int(word), "")
