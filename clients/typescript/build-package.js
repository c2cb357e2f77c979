// Builds dist/. The code exists once, as CommonJS, and the ES modules only pass its exports on. So a process that loads
// the package both ways has one `TenureError` and one count of saves.
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const compiler = createRequire(import.meta.url).resolve("typescript/bin/tsc");
const PROTO = "generated/tenure/v1/leadership_pb.js";

function compile(options) {
  const words = `--project tsconfig.dist.json ${options}`.split(" ");
  execFileSync(process.execPath, [compiler, ...words], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
compile("--outDir dist/cjs --module commonjs --moduleResolution node10 --verbatimModuleSyntax false");
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');

// ES modules get types of their own, since those of @bufbuild/protobuf for CommonJS do not fit those for ES modules.
compile("--outDir dist/esm --emitDeclarationOnly --noCheck");
writeFileSync("dist/esm/index.js", 'export * from "../cjs/index.js";\n');
writeFileSync(`dist/esm/${PROTO}`, `export * from "../../../../cjs/${PROTO}";\n`);
