"""Checks the service files as far as that goes without systemd, a container engine or a cluster."""

import configparser
import io
import json
import os
import re
import shlex
import shutil
import ssl
import urllib.request

import kubernetes_validate
import pytest
import yaml
from dockerfile_parse import DockerfileParser

from lab import free_port
from lab.paths import ROOT, TENURE
from lab.policy import write_policy
from lab.process import run

DEPLOY = ROOT / "deploy"


def unit_command(folder):
    text = (DEPLOY / "tenure.service").read_text()
    unit = configparser.ConfigParser()
    unit.read_string(text.replace("/run/tenure", str(folder)).replace("/var/lib/tenure", str(folder)))
    return [TENURE, *shlex.split(unit["Service"]["ExecStart"])[1:]], {}


def on_loopback(arguments):
    """Loopback is also the harder case: elsewhere a broker never picks a store by itself."""
    return [TENURE, *(argument.replace("0.0.0.0:7470", "127.0.0.1:0") for argument in arguments)]


def image_command(folder):
    image = DockerfileParser(fileobj=io.BytesIO((DEPLOY / "Dockerfile").read_bytes()))
    return on_loopback(json.loads(image.cmd)), dict(image.envs) | {"TENURE_DATA_DIR": str(folder)}


def pod_command(_):
    deployment = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    return on_loopback(deployment["spec"]["template"]["spec"]["containers"][0]["args"]), {}


def test_the_systemd_unit_is_valid_and_its_command_serves(lab, store):
    folder = lab.folder()
    text = (DEPLOY / "tenure.service").read_text().replace("/usr/local/bin/tenure", str(TENURE))
    (folder / "tenure.service").write_text(text)
    verdict = run("systemd-analyze", "verify", "--recursive-errors=no", folder / "tenure.service")
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")

    argv, _ = unit_command(folder)
    lab.process("unit", argv, {"TENURE_LISTEN": "127.0.0.1:0", "TENURE_ZOOKEEPER": store.connect}).expect_log(
        "INFO serving"
    )
    assert lab.session(f"unix:{folder}/tenure.sock", "local").join("billing").elected() > 0


@pytest.mark.parametrize("command", [unit_command, image_command, pod_command])
@pytest.mark.parametrize(
    "variables",
    [{}, {"TENURE_ZOOKEPER": "127.0.0.1:1"}, {"TENURE_ZOOKEEPER": ""}, {"TENURE_ZOOKEEPER": " \r"}],
    ids=repr,
)
def test_no_service_falls_back_to_an_embedded_store(lab, command, variables):
    """G1"""
    folder = lab.folder()
    argv, env = command(folder)
    done = run(*argv, env=env | variables | {"TENURE_LISTEN": "127.0.0.1:0", "XDG_DATA_HOME": str(folder)})
    assert done.returncode == 1
    assert "TENURE_ZOOKEEPER is unset or empty" in done.stderr
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("command", [unit_command, image_command])
def test_a_service_can_ask_for_the_embedded_store(lab, command):
    folder = lab.folder()
    argv, env = command(folder)
    env |= {"TENURE_EMBEDDED": "True\r", "TENURE_LISTEN": "127.0.0.1:0", "XDG_DATA_HOME": str(folder)}
    lab.process("service", argv, env).expect_log("using the embedded store")


def test_the_dockerfile_copies_the_whole_workspace(lab):
    stage = lab.folder()
    steps = DockerfileParser(fileobj=io.BytesIO((DEPLOY / "Dockerfile").read_bytes())).structure
    for step in steps:
        if step["instruction"] == "COPY" and not step["value"].startswith("--from"):
            *sources, target = step["value"].split()
            for name in run("git", "ls-files", *sources, cwd=ROOT).stdout.splitlines():
                copy = stage / (name if target == "./" else name.replace(sources[0], target, 1))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy)
    resolved = run("cargo", "tree", "--locked", "--depth=0", cwd=stage)
    assert resolved.stdout.startswith("tenure v"), resolved.stderr


def test_the_kubernetes_manifests_are_valid_and_their_broker_passes_its_probes(lab, store, authority):
    folder, port = lab.folder(), free_port()
    text = (DEPLOY / "kubernetes.yaml").read_text()
    for manifest in yaml.safe_load_all(text):
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)

    identity = authority.issue()
    swaps = {
        "0.0.0.0:7470": f"127.0.0.1:{port}",
        "/etc/tenure/tls/tls.crt": identity.cert,
        "/etc/tenure/tls/tls.key": identity.key,
        "/etc/tenure/policy/policy.toml": write_policy(folder / "policy.toml", billing={"campaign": "billing"}),
    }
    for old, new in swaps.items():
        text = text.replace(old, str(new))
    [container] = next(yaml.safe_load_all(text))["spec"]["template"]["spec"]["containers"]
    lab.process("pod", [TENURE, *container["args"]], {"TENURE_ZOOKEEPER": store.connect}).expect_log('"serving"')
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority.cert))
    for probe in (container["readinessProbe"], container["livenessProbe"]):
        url = "{scheme}://127.0.0.1:{0}{path}".format(port, **probe["httpGet"])
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(url) as response:
            assert response.status == 200


def test_the_manifest_says_how_to_make_each_secret_and_its_limits_fit_its_memory():
    text = (DEPLOY / "kubernetes.yaml").read_text()
    used = re.findall(r"(?:secretName:|secretRef: \{ name:) ([\w-]+)", text)
    assert set(used) == set(re.findall(r"kubectl create secret \w+ ([\w-]+)", text))
    for file in re.findall(r'^token-file = "(.+?)"', (ROOT / "docs/security.md").read_text(), re.MULTILINE):
        assert f"--from-file {file}" in text

    most = {name: int(value) for name, value in re.findall(r"--max-([\w-]+)=(\d+)", text)}
    # Resumes may go up to three times the limit on candidacies.
    kib = 3 * (3 * most["candidacies"] + most["subscriptions"]) + 200 * (most["connections"] + most["streams"])
    [gib] = re.findall(r"limits: \{ memory: (\d+)Gi", text)
    assert kib / 1024 + 2 * most["buffer-mib"] < 0.8 * 1024 * int(gib)


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the root and the user needs root")
def test_the_images_user_serves_and_speaks_tls_in_a_bare_root(lab, authority):
    """The root holds the binary, its libraries, and what the Dockerfile's last stage adds."""
    root, image = lab.folder(), DockerfileParser(fileobj=io.BytesIO((DEPLOY / "Dockerfile").read_bytes()))
    root.chmod(0o755)
    for library in re.findall(r"(/\S+) \(0x", run("ldd", TENURE).stdout):
        run("install", "-D", library, f"{root}{library}").check_returncode()
    # The test's authority stands for the public ones.
    built = {"/src/target/release/tenure": TENURE, "/etc/ssl/certs/ca-certificates.crt": authority.cert}
    steps = [(step["instruction"], step["value"].split()) for step in image.structure]
    for instruction, words in steps[max(index for index, step in enumerate(steps) if step[0] == "FROM") :]:
        if instruction == "COPY":
            run("install", "-D", built[words[-2]], f"{root}{words[-1]}").check_returncode()
        elif instruction == "RUN":
            run(*words[:-1], f"{root}{words[-1]}").check_returncode()
    [[user]] = [words for instruction, words in steps if instruction == "USER"]
    variables = [f"{name}={value}" for name, value in image.envs.items()]
    inside = ["env", "-i", *variables, "/usr/sbin/chroot", f"--userspec={user}", root, "/usr/local/bin/tenure"]

    lab.process("image", [*inside, "serve", "--embedded", "--listen=127.0.0.1:0"]).expect_log("the embedded store")
    secured = authority.broker()
    lab.process("client", [*inside, "campaign", "g", "--tls", "--broker", secured.address]).expect_line("elected")
