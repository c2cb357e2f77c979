"""The npm tarball and its example."""

import json
import shutil

from lab import ROOT
from lab.driver import build
from packages.trial import lead_in_turn, output, repository

CLIENT = ROOT / "clients/typescript"


def test_the_tarball_runs_the_example_on_the_oldest_dependencies_that_it_allows(lab):
    folder, app = lab.folder(), lab.folder()
    output("git", "clone", f"file://{repository(folder / 'origin', 'typescript')}", folder / "tenure")
    client = folder / "tenure/clients/typescript"
    # Stands for `npm ci`, which the checkout has run on the same lock file.
    output(CLIENT / "install-tools")
    (client / "node_modules").symlink_to(CLIENT / "node_modules")
    tarball = client / output("npm", "pack", "--silent", cwd=client)

    dependencies = json.loads((client / "package.json").read_text())["dependencies"]
    floors = [f"{name}@{version.removeprefix('^')}" for name, version in dependencies.items()]
    (app / "package.json").write_text('{"type": "module"}')
    output("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball, *floors, "@types/node@20", cwd=app)
    shutil.copy(CLIENT / "examples/lead.ts", app)
    output(client / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "lead.ts", cwd=app)
    lead_in_turn(lab, ["node", app / "lead.js"])


def test_terms_held_by_their_callers(lab):
    # The driver's build compiles the client's tests too.
    build("typescript")
    tests = CLIENT / "build/driver/clients/typescript/test/broker.live.js"
    output("node", "--test", "--test-timeout=60000", tests, env={"TENURE_BROKER": lab.broker().address})
