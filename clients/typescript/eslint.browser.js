// For the broker's dashboard, whose globals are checked by tsc.
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(typescript.configs.strict);
