// The controls. `state` holds all that the page shows, and only `update` changes it.
import { CLASS_THRESHOLDS, LOWEST_THRESHOLD, MOST_OBJECTS, NAMES, THRESHOLD } from "./detector.js";
import { draw, forTheScreen, labelOf } from "./draw.js";

const $ = (id) => document.getElementById(id);
const ownThresholds = new Map(CLASS_THRESHOLDS);
const state = {
  isReady: false,
  source: undefined, // the image or camera that was chosen last. Work on any other is dropped.
  result: undefined, // the last that came: its source, its image for the screen, and its objects
  threshold: THRESHOLD,
  error: "",
};

function update(changes) {
  if ("source" in changes) stop(state.source?.stream);
  if ("result" in changes) state.result?.shown.bitmap.close();
  Object.assign(state, changes);
  render();
}

const passing = (objects) => objects.filter(({ class_id, score }) => score > (ownThresholds.get(class_id) ?? state.threshold));

function render() {
  const { source, result, threshold, error } = state;
  const objects = passing(result?.objects ?? []);
  $("camera").textContent = source?.isCamera ? "Stop the camera" : "Start the camera";
  $("shown").value = threshold.toFixed(2);
  $("view").hidden = !result;
  $("hint").hidden = Boolean(result);
  if (result) draw($("view"), result.shown, objects);
  $("objects").replaceChildren(...objects.map((object) => {
    const item = document.createElement("li");
    item.textContent = labelOf(object);
    item.dataset.object = JSON.stringify(object);
    return item;
  }));
  const status = error || statusOf(objects.length);
  $("status").className = error ? "error" : "";
  if ($("status").textContent !== status) $("status").textContent = status; // a screen reader reads each change
}

function statusOf(count) {
  const { isReady, source, result } = state;
  if (!isReady) return "Loading the model.";
  if (source && result?.source !== source) return `Looking at ${source.name}.`;
  if (!result) return "Ready.";
  const limit = MOST_OBJECTS && count >= MOST_OBJECTS ? " That is the most that this model gives." : "";
  return `${count || "No"} object${count === 1 ? "" : "s"} in ${result.source.name}.${limit}`;
}

const worker = new Worker("worker.js", { type: "module" });
const answer = () => new Promise((resolve, reject) => {
  worker.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data.objects));
  worker.onerror = () => reject(new Error("worker.js is missing or does not start."));
});
const loading = answer();
let queue = loading; // the model takes one image at a time

function look(source, bitmap) {
  queue = queue.catch(() => {}).then(async () => {
    await loading;
    if (source !== state.source) return bitmap.close();
    worker.postMessage(bitmap);
    const objects = await answer();
    const shown = await forTheScreen(bitmap);
    bitmap.close();
    if (source !== state.source) return shown.bitmap.close();
    update({ result: { source, shown, objects } });
    if (!source.isCamera) console.log(JSON.stringify({ image: source.name, detections: passing(objects) }));
  });
  return queue;
}

/** `work` gets the source once it is the current one. If it fails, `why` words the error. */
async function choose(source, work, why) {
  update({ source, error: "" });
  try {
    await work(source);
  } catch (error) {
    const message = await loading.then(() => why(error), (cause) => cause.message);
    if (source === state.source) update({ source: undefined, result: undefined, error: message });
  }
}

function open(file) {
  if (!file) return;
  const work = async (source) => look(source, await createImageBitmap(file, { colorSpaceConversion: "none" }));
  choose({ name: file.name }, work, (error) => `${file.name} cannot be read (${error.message}). Try a JPEG or PNG.`);
}

const stop = (stream) => stream?.getTracks().forEach((track) => track.stop());

async function watch(source) {
  source.stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  if (source !== state.source) return stop(source.stream); // it was stopped while it was starting
  const video = Object.assign(document.createElement("video"), { srcObject: source.stream, muted: true, playsInline: true });
  await video.play();
  while (source === state.source) {
    if (!source.stream.active) throw new DOMException("", "NotFoundError");
    await look(source, await createImageBitmap(video));
    await new Promise(requestAnimationFrame);
  }
}

function cameraFault(error) {
  if (error.name === "NotFoundError") return "There is no camera, or it was unplugged.";
  if (error.name === "NotReadableError") return "The camera is busy. Close the other program that uses it.";
  return `The camera cannot be used (${error.message}). It needs your permission, and an https page.`;
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files[0]);
  $("file").value = "";
};
$("camera").onclick = () => {
  if (state.source?.isCamera) update({ source: undefined });
  else choose({ name: "the camera", isCamera: true }, watch, cameraFault);
};
Object.assign($("threshold"), { min: LOWEST_THRESHOLD, value: THRESHOLD });
$("threshold").oninput = () => update({ threshold: Math.max(Number($("threshold").valueAsNumber.toFixed(2)), LOWEST_THRESHOLD) });
$("limit").textContent = MOST_OBJECTS ? `This model gives at most ${MOST_OBJECTS} objects, with scores above ${LOWEST_THRESHOLD}.` : "";
if (ownThresholds.size) {
  const listed = CLASS_THRESHOLDS.map(([id, score]) => labelOf({ name: NAMES[id], score })).join(", ");
  const isForAll = ownThresholds.size === NAMES.length;
  $("threshold").parentElement.hidden = isForAll;
  $("own").textContent = isForAll
    ? `Each class has a threshold of its own: ${listed}.`
    : `These classes have thresholds of their own, which the slider does not move: ${listed}.`;
}
ondragover = (event) => event.preventDefault();
ondrop = (event) => {
  event.preventDefault();
  open(event.dataTransfer.files[0]);
};

$("choose").disabled = $("camera").disabled = false;
render();
loading.then(() => update({ isReady: true }), (error) => update({ source: undefined, error: error.message }));
