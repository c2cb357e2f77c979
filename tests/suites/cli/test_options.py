"""Options as people type them, credentials, help and completions."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from lab import ROOT, free_port, pb
from lab.cli import tenure
from lab.generated import leadership_pb2_grpc
from lab.process import run

COMMANDS = [
    "campaign",
    "run",
    "observe",
    "leader",
    "groups",
    "transfer",
    "evict",
    "history",
    "checkpoint",
    "drain",
    "undrain",
]
SECRET = "s3cret-Token"


class Echo(leadership_pb2_grpc.LeadershipServicer):
    """Gives each call's credentials as the leader's id."""

    def GetLeader(self, request, context):
        [name] = context.auth_context().get("x509_common_name", [b"none"])
        leader = pb.Participant(id=dict(context.invocation_metadata()).get("authorization", name), token=1)
        return pb.GetLeaderResponse(leader=leader, queue=[leader])


@contextmanager
def echoing(credentials=None):
    """Gives the variables that lead to an `Echo`."""
    server, address = grpc.server(ThreadPoolExecutor(2)), f"127.0.0.1:{free_port()}"
    leadership_pb2_grpc.add_LeadershipServicer_to_server(Echo(), server)
    server.add_secure_port(address, credentials or grpc.insecure_server_credentials())
    server.start()
    try:
        yield {"TENURE_BROKER": address, "TENURE_JSON": "1"}
    finally:
        server.stop(0).wait()


@pytest.fixture
def echo():
    with echoing() as variables:
        yield variables


def presented(env, *flags):
    return json.loads(tenure("leader", "x", *flags, env=env).stdout)["id"]


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "\n  {} \n\n"], ids=repr)
def test_a_token_file_is_read_as_editors_save_it(lab, echo, form):
    file = lab.folder() / "token"
    file.write_bytes(form.format(SECRET).encode())
    assert presented(echo | {"TENURE_BEARER_TOKEN": "other"}, "--bearer-token-file", file) == f"Bearer {SECRET}"


def test_tls_checks_the_broker_and_presents_a_certificate(lab):
    certificate, key = lab.folder() / "cert.pem", lab.folder() / "key.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=operator"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    run("openssl", *request.split(), *extensions.split(), "-out", certificate, "-keyout", key).check_returncode()
    pem = certificate.read_bytes()
    with echoing(grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, require_client_auth=True)) as echo:
        assert presented(echo, "--tls-ca", certificate, "--tls-cert", certificate, "--tls-key", key) == "operator"
        identity = {"TENURE_TLS_CERT": str(certificate), "TENURE_TLS_KEY": str(key)}
        assert presented(echo | identity | {"TENURE_TLS_CA": str(certificate)}) == "operator"
        untrusted = tenure("leader", "x", "--tls", env=echo)
        assert untrusted.returncode == 69
        assert "certificate" in untrusted.stderr


def test_the_bearer_token_has_its_own_variable(echo):
    assert presented(echo | {"TENURE_BEARER_TOKEN": f"{SECRET}\n"}) == f"Bearer {SECRET}"
    assert presented(echo | {"TENURE_BEARER_TOKEN": "", "TENURE_TOKEN": "17"}) == "none"


@pytest.mark.parametrize("content", [b"", f"{SECRET}\nmore\n".encode(), SECRET.encode("utf-16"), None], ids=repr)
def test_a_bad_token_file_is_named_and_not_quoted(lab, nowhere, content):
    file = lab.folder() / "token"
    if content is not None:
        file.write_bytes(content)
    done = tenure("leader", "x", "--broker", nowhere, "--bearer-token-file", file)
    assert done.returncode == 2
    assert str(file) in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("campaign x --lease 5", "time unit needed"),
        ("campaign x --lease 10ms", "250ms"),
        ("campaign x --shards 0", "1 to 100000"),
        ("campaign x --shards 2 --priority 1", "cannot be used with"),
        ("campaign x y --http 127.0.0.1:0", "one group"),
        ("campaign x --stop-margin 3s", "half the lease"),
        ("campaign x --http 8080", "HOST:PORT"),
        ("run x", "<COMMAND>"),
        ("run x --stop-margin 0s -- true", "at least 50ms"),
        ("run x --stop-margin 3s -- true", "half the lease"),
        ("leader x --broker localhost:http", "HOST:PORT"),
        ("leader x --broker=", "list of brokers is empty"),
        ("leader x --check=", "--check"),
        ("leader x --tls-ca /no/such/ca.pem", "/no/such/ca.pem"),
        ("leader x --tls-cert cert.pem", "--tls-key"),
        ("leader x --bearer-token secret", "unexpected argument"),
        ("transfer x --to=", "--to"),
    ],
)
def test_a_mistake_is_named(nowhere, arguments, cause):
    done = tenure(*arguments.split(), env={"TENURE_BROKER": nowhere})
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_variables_may_have_stray_spaces_and_any_case(broker, ask, nowhere):
    cluster = broker.api.cluster().cluster_id
    variables = {"TENURE_JSON": "True\r", "TENURE_TLS": "", "TENURE_CLUSTER_ID": f" {cluster}\r"}
    done = ask("leader", "x", TENURE_BROKER=f" {nowhere} , {broker.address}\r", **variables)
    assert json.loads(done.stdout)["state"] == "vacant"
    assert ask("run", "x", "--", "true", TENURE_LEASE=" 1.5S\r", TENURE_ID="a\r").returncode == 0


def test_another_cluster_is_refused(ask):
    for command in ("leader", "campaign"):
        done = ask(command, "x", "--cluster-id=another")
        assert done.returncode == 77
        assert "cluster" in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_no_secret_and_the_reference_has_its_options(command):
    shown = tenure(command, "--help", env={"TENURE_BEARER_TOKEN": SECRET, "TENURE_BEARER_TOKEN_FILE": SECRET}).stdout
    assert f"  tenure {command}" in shown
    assert SECRET not in shown
    reference = (ROOT / "docs/cli.md").read_text()
    names = re.findall(r"^ {6}(--[\w-]+)", shown, re.M) + re.findall(r"TENURE_\w+", shown)
    assert "--broker" in names
    assert [name for name in names if f"`{name}" not in reference] == []


def test_bash_completes_commands_and_options():
    def complete(*words):
        line = f"COMP_WORDS=(tenure {' '.join(words)}); COMP_CWORD={len(words)}; _tenure tenure {words[-1]} ''"
        return run("bash", stdin=f'{tenure("completions", "Bash").stdout}\n{line}; echo "${{COMPREPLY[@]}}"').stdout

    assert complete("r").split() == ["run", "raise-tokens"]
    assert complete("campaign", "--sh") == "--shards\n"
