"""The npm tarball, as CommonJS, ES modules and Jest use it outside the checkout."""

import fcntl
import json
import shutil

import pytest

from lab import ROOT
from lab.driver import build
from packages.trial import lead_in_turn, output, repository

CLIENT = ROOT / "clients/typescript"
TSC = [CLIENT / "node_modules/.bin/tsc", "--strict", "--skipDefaultLibCheck", "--target", "es2022", "--types", "node"]


def install(folder):
    output("git", "clone", f"file://{repository(folder / 'origin', 'typescript')}", folder / "tenure")
    client = folder / "tenure/clients/typescript"
    # Stands for `npm ci`, which the checkout has run on the same lock file.
    output(CLIENT / "install-tools")
    (client / "node_modules").symlink_to(CLIENT / "node_modules")
    tarball = client / output("npm", "pack", "--silent", cwd=client)

    app = shutil.copytree(ROOT / "tests/suites/packages/node", folder / "app")
    dependencies = json.loads((client / "package.json").read_text())["dependencies"]
    floors = [f"{name}@{version.removeprefix('^')}" for name, version in dependencies.items()]
    output("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball, *floors, cwd=app)

    shutil.copy(CLIENT / "examples/lead.ts", app / "lead.mts")
    for name in ("worker.cts", "worker.mts"):
        shutil.copy(app / "worker.ts", app / name)
    output(*TSC, "--module", "node16", "lead.mts", "worker.cts", "worker.mts", cwd=app)


@pytest.fixture(scope="module")
def app(tmp_path_factory, worker_id):
    """A user's project, with the tarball and the oldest dependencies that it allows. All workers share one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "node"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / "installed").touch()
    return folder / "app"


def test_the_example_leads_in_turn(lab, app):
    lead_in_turn(lab, ["node", app / "lead.mjs"])


def test_the_types_are_found_by_a_compiler_that_ignores_exports(app):
    output(*TSC, "--module", "commonjs", "--noEmit", "worker.ts", cwd=app)


def test_import_and_require_give_one_implementation(app):
    output("node", "both-ways.mjs", cwd=app)


def test_jest_needs_no_configuration(lab, app):
    env = {"TENURE_BROKER": lab.broker().address, "TMPDIR": str(lab.folder())}
    output(app / "node_modules/.bin/jest", env=env, cwd=app)


def test_commonjs_and_an_es_module_never_work_at_once(lab, app):
    """G1, G2, G5, G9"""
    broker, started = lab.broker(), []

    def start(name):
        started.append(lab.process(name, ["node", app / f"worker.{name}", name], {"TENURE_BROKER": broker.address}))
        return started[-1]

    common = start("cjs")
    common.expect_line("confirmed")
    module = start("mjs")
    broker.api.wait_for_queue("billing", ["cjs", "mjs"])
    broker.api.transfer("billing")
    module.expect_line("confirmed")

    broker.api.wait_for_queue("billing", ["mjs", "cjs"])
    assert module.stop() == 0
    common.expect_line("confirmed")
    assert broker.metrics()["tenure_lease_expiries_total"] == 0, "a handover waited for a lease"

    module = start("mjs")
    broker.api.wait_for_queue("billing", ["cjs", "mjs"])
    killed_at = common.kill()
    module.expect_line("confirmed")
    assert module.stop() == 0

    lines = [line.split() for worker in started for line in worker.stdout.history()]
    steps = sorted((int(at), what, int(token)) for at, what, token in lines if what != "confirmed")
    assert [what for _, what, _ in steps] == ["began", "ended", "began", "ended", "began", "began", "ended"]
    assert steps[4][0] < killed_at < steps[5][0]
    tokens = [token for _, _, token in steps]
    assert tokens[0] == tokens[1] < tokens[2] == tokens[3] < tokens[4] < tokens[5] == tokens[6]


def test_no_lock_file_names_a_registry():
    """A lock file with addresses would tie everyone to the mirror of whoever wrote it."""
    for lock in (CLIENT / "package-lock.json", ROOT / "tests/suites/packages/node/package-lock.json"):
        assert not [name for name, entry in json.loads(lock.read_text())["packages"].items() if "resolved" in entry]


def program(lab, broker, body):
    """Runs a user's module that has a `client` with a short lease, and otherwise the defaults."""
    build("typescript")
    index = CLIENT / "build/driver/clients/typescript/src/index.js"
    source = f'import {{ Tenure }} from "{index.as_uri()}"; const client = new Tenure({{ leaseMs: 1500 }}); {body}'
    return lab.process("program", ["node", "--input-type=module", "--eval", source], {"TENURE_BROKER": broker.address})


def test_a_selector_queues_again_by_default_when_its_broker_restarts_twice(lab):
    """G2, G5"""
    broker = lab.broker()
    body = """await client.select("g", async ({ token, signal }) => {
        console.log(`leading with token ${token}`);
        await new Promise((stopped) => signal.addEventListener("abort", stopped));
    }).done;"""
    selector = program(lab, broker, body)
    tokens = [int(selector.expect_line("leading with token").split()[-1])]
    for _ in range(2):
        broker.restart()
        tokens.append(int(selector.expect_line("leading with token").split()[-1]))
    assert tokens[0] < tokens[1] < tokens[2] == broker.api.get_leader("g").leader.token


def test_a_term_that_is_never_closed_keeps_no_idle_process_alive(lab):
    """G5"""
    broker = lab.broker()
    forgetful = program(lab, broker, 'await client.lead("g"); await client.close();')
    assert forgetful.wait() == 0
    assert "goes on leading" in forgetful.report()
    broker.api.wait_for_queue("g", [])


def test_a_closed_client_renews_for_as_long_as_the_work_of_its_term_goes_on(lab):
    """G9"""
    broker = lab.broker()
    body = """const term = await client.lead("g");
    await client.close();
    await new Promise((worked) => setTimeout(worked, 4000));
    console.log(`after more than two leases: ${term.isLeader()}`);
    await term.close();"""
    worker = program(lab, broker, body)
    assert worker.expect_line("after more than two leases").split()[-1] == "true"
    assert worker.wait() == 0
    assert broker.api.queue("g") == []


def test_terms_held_by_their_callers(lab):
    # The driver's build compiles the client's tests too.
    build("typescript")
    tests = CLIENT / "build/driver/clients/typescript/test/broker.live.js"
    output("node", "--test", "--test-timeout=60000", tests, env={"TENURE_BROKER": lab.broker().address})
