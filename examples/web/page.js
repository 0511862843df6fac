// The controls. All that concerns the model is in detector.js.
import { load, objectsIn } from "./detector.js";

const $ = (id) => document.getElementById(id);
const context = $("view").getContext("2d", { willReadFrequently: true });
let run, last, stream;
let queue = Promise.resolve(); // the model takes one picture at a time

function say(text, isError = false) {
  $("status").className = isError ? "error" : "";
  if ($("status").textContent !== text) $("status").textContent = text;
}

function draw() {
  $("shown").value = Number($("threshold").value).toFixed(2);
  if (!last) return;
  const { picture, outputs } = last;
  const objects = objectsIn(outputs, picture, Number($("threshold").value));
  Object.assign($("view"), { width: picture.width, height: picture.height, hidden: false });
  $("hint").hidden = true;
  context.putImageData(picture, 0, 0);
  const unit = picture.width / $("view").clientWidth; // so that the lettering has one size on the screen
  Object.assign(context, { font: `${13 * unit}px system-ui`, lineWidth: 2 * unit, textBaseline: "top" });
  for (const { class_id, name, box: [x0, y0, x1, y1] } of objects) {
    context.strokeStyle = context.fillStyle = `hsl(${class_id * 137} 90% 65%)`;
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
    const top = Math.max(y0 - 17 * unit, 0);
    context.fillRect(x0 - unit, top, context.measureText(name).width + 8 * unit, 17 * unit);
    context.fillStyle = "black";
    context.fillText(name, x0 + 3 * unit, top + 2 * unit);
  }
  $("objects").replaceChildren(...objects.map((object) => {
    const item = document.createElement("li");
    item.textContent = `${object.name} ${Math.round(100 * object.score)}%`;
    item.dataset.object = JSON.stringify(object);
    return item;
  }));
  say(`${objects.length || "No"} object${objects.length === 1 ? "" : "s"}.`);
}

function look(source, width, height) {
  const scratch = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  scratch.drawImage(source, 0, 0);
  const picture = scratch.getImageData(0, 0, width, height);
  return (queue = queue.catch(() => {}).then(async () => {
    last = { picture, outputs: await run(picture) };
    draw();
  }));
}

async function open(file) {
  if (!file || !run) return;
  stopCamera();
  say("Looking.");
  try {
    const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" });
    await look(bitmap, bitmap.width, bitmap.height);
  } catch (error) {
    say(`${file.name} cannot be read (${error.message}). Try a JPEG or PNG.`, true);
  }
}

function stopCamera() {
  stream?.getTracks().forEach((track) => track.stop());
  stream = undefined;
  $("camera").textContent = "Start the camera";
}

async function startCamera() {
  try {
    const own = (stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }));
    const video = Object.assign(document.createElement("video"), { srcObject: own, muted: true, playsInline: true });
    $("camera").textContent = "Stop the camera";
    await video.play();
    while (stream === own) {
      await look(video, video.videoWidth, video.videoHeight);
      await new Promise(requestAnimationFrame);
    }
  } catch (error) {
    stopCamera();
    say(`The camera cannot be used (${error.message}). It needs your permission, and an https page.`, true);
  }
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => open($("file").files[0]).then(() => ($("file").value = ""));
$("camera").onclick = () => (stream ? stopCamera() : startCamera());
$("threshold").oninput = draw;
ondragover = (event) => event.preventDefault();
ondrop = (event) => {
  event.preventDefault();
  open(event.dataTransfer.files[0]);
};

try {
  say("Loading the model.");
  run = await load();
  $("choose").disabled = $("camera").disabled = false;
  say("Ready.");
} catch (error) {
  say(`The model cannot be loaded (${error.message}). Has npm install been run?`, true);
}
