"""Runs the commands that the manual shows. Recipes, security and the clients' pages have tests of their own."""

import re
import shlex
import signal

import pytest

from lab import free_port, manual
from lab.paths import ROOT, TENURE, TOOLS
from lab.process import environment, run

PAGES = run("git", "ls-files", "*.md", cwd=ROOT).stdout.split()


def test_the_readme_leads_to_a_first_election(lab):
    address = f"127.0.0.1:{free_port()}"
    env = {"TENURE_LISTEN": address, "TENURE_BROKER": address, "XDG_DATA_HOME": str(lab.folder())}
    serve = manual.blocks("README.md", "sh")["Run it"].removeprefix("cargo run --release --")
    lab.process("broker", [TENURE, *shlex.split(serve)], env).expect_log("INFO serving")
    election = re.sub(r"^(\$ .*)", r"\1 &", manual.blocks("README.md", "console")["A first election"], flags=re.M)
    alpha, beta = manual.follow(lab, election, env, {"target/release/tenure": "tenure"})
    alpha.signal(signal.SIGINT)
    beta.expect_line("billing: elected")


def test_the_grpcurl_page(lab):
    broker = lab.broker()
    # `head` ends an endless stream by closing the pipe, which is no failure.
    replace = {"127.0.0.1:7470": broker.address, "$ grpcurl": "$ set +o pipefail; grpcurl"}
    transcript = "".join(manual.blocks("docs/grpcurl.md", "console").values())
    manual.follow(lab, transcript, {"PATH": f"{TOOLS}/bin:{environment()['PATH']}"}, replace)


def test_the_operations_page(lab):
    manual.follow(lab, "".join(manual.blocks("docs/operations.md", "console").values()))


def test_the_zookeeper_page(lab, store):
    [command] = manual.blocks("docs/zookeeper.md", "sh").values()
    argv = shlex.split(re.sub(r"zk\d:2181", store.servers, command).replace("/apps", store.chroot))
    lab.process("broker", [TENURE, *argv[1:], "--listen=127.0.0.1:0"]).expect_log("INFO serving")


def test_the_postgres_page(lab, shared_postgres):
    [command], password = manual.blocks("docs/postgres.md", "sh").values(), lab.folder() / "password"
    password.write_text("unused\n")
    command = re.sub(r"db\d:5432", shared_postgres.address, command).replace("/etc/tenure/password", str(password))
    lab.process("broker", [TENURE, *shlex.split(command)[1:], "--listen=127.0.0.1:0"]).expect_log("INFO serving")


def test_the_manual_has_every_option_of_the_broker():
    def options(text):
        return set(re.findall(r"--[a-z][a-z-]+", text))

    reference = options((ROOT / "docs/reference.md").read_text())
    real = options(run(TENURE, "serve", "--help").stdout) - {"--help"}
    assert reference - {"--above", "--create", "--force", "--replace", "--wait"} == real


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def anchors(path):
        return {
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", path.read_text(), re.M)
        }

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
