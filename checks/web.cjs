// Run one batch from standard input in onnxruntime-web's WebAssembly build, and print the outputs as JSON.
const fs = require("node:fs");
const ort = require("onnxruntime-web");

async function main({ model, dims, names }) {
  const session = await ort.InferenceSession.create(fs.readFileSync(model), { executionProviders: ["wasm"] });
  const pixels = new Float32Array(new Uint8Array(fs.readFileSync(0)).buffer);
  const results = await session.run({ [session.inputNames[0]]: new ort.Tensor("float32", pixels, dims) });
  const outputs = names.map((name) => ({ dims: results[name].dims, data: Array.from(results[name].data) }));
  console.log(JSON.stringify({ version: ort.env.versions.web, outputs }));
}

main(JSON.parse(process.argv[2]));
