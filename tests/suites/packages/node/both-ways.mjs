// A process whose own code imports the package, while one of its libraries requires it.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

for (const name of ["tenure-client", "tenure-client/proto"]) {
  const [imported, required] = [await import(name), createRequire(import.meta.url)(name)];
  assert.notDeepEqual(Object.keys(required), []);
  for (const [key, value] of Object.entries(required)) assert.equal(imported[key], value, `${key} of ${name}`);
}
