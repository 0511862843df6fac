// GitHub Pages leaves out node_modules, and nginx serves .mjs with the wrong type. So the page uses these copies.
import { copyFileSync, mkdirSync } from "node:fs";

mkdirSync("runtime", { recursive: true });
copyFileSync("node_modules/onnxruntime-web/dist/ort.wasm.bundle.min.mjs", "runtime/ort.js");
copyFileSync("node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm", "runtime/ort.wasm");
