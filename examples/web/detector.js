// From an image's pixels to its objects.

const MODEL_CHECKSUM = 1;  // @= checksum Adler-32, of the file that these constants are for.
export const NAMES = ["cat", "dog"];  // @= names
const WIDTH = 416;  // @= width
const HEIGHT = 416;  // @= height
const CHANNELS = 3;  // @= channels
const BATCH = 1;  // @= batch
const INPUT = "inputs";  // @= input
const OUTPUTS = ["detections"];  // @= outputs
export const THRESHOLD = 0.25;  // @= threshold
export const CLASS_THRESHOLDS = [[1, 0.5]];  // @= own_thresholds Pairs of a class's number and a threshold of its own.
export const LOWEST_THRESHOLD = 0.05;  // @= lowest_possible
export const MOST_OBJECTS = 0;  // @= most_objects That the model can give, or 0 if it has no limit.
const IOU_THRESHOLD = 0.45;  // @ suppress
// @if distance
const DISTANCE_POWER = 0.6;  // @= power
// @end
// @if raw
const ANCHORS = [[[10, 14]]];  // @= anchors For each head, in pixels.
const SCALES_X_Y = [1];  // @= scales
// @end

async function fetched(path, remedy) {
  const lost = () => Promise.reject(new Error(`The connection was lost while ${path} was loading. Load the page again.`));
  const response = await fetch(path).catch(lost);
  if (response.status === 404) throw new Error(`${path} is missing. ${remedy}`);
  if (!response.ok) throw new Error(`${path} is refused by the server, with the status ${response.status}. Check its log.`);
  return new Uint8Array(await response.arrayBuffer().catch(lost));
}

/** A browser's own digests need https. */
function adler32(bytes) {
  let low = 1, high = 0;
  for (let n = 0; n < bytes.length; n++) {
    low = (low + bytes[n]) % 65521;
    high = (high + low) % 65521;
  }
  return high * 65536 + low;
}

/** A function from an ImageData to the model's outputs. */
export async function load() {
  const install = "Run npm install, and publish the folder runtime too.";
  const ort = await import("./runtime/ort.js").catch(() => Promise.reject(new Error(`runtime/ort.js is missing. ${install}`)));
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = await fetched("runtime/ort.wasm", install);
  if (!WebAssembly.validate(ort.env.wasm.wasmBinary)) throw new Error(`runtime/ort.wasm is damaged. ${install}`);
  const model = await fetched("model.onnx", "Copy it beside index.html.");
  const session = await ort.InferenceSession.create(model).catch((error) => {
    throw new Error(`model.onnx is damaged or cut off. Copy it again. (${error.message})`);
  });
  if (adler32(model) !== MODEL_CHECKSUM) {
    throw new Error("model.onnx is another model than this page was written for. Run yoloconv example again for it.");
  }
  return async (image) => {
    let values = resize(image), shape;
    values = values.map((value) => value / 255);  // @ to_1
    values = Uint8ClampedArray.from(values);  // @ uint8
    shape = [BATCH, HEIGHT, WIDTH, CHANNELS];  // @ !nchw
    shape = [BATCH, CHANNELS, HEIGHT, WIDTH];  // @ nchw
    const outputs = await session.run({ [INPUT]: new ort.Tensor(values, shape) }, OUTPUTS);
    return OUTPUTS.map((name) => outputs[name]);
  };
}

/** Best first. A box is x0, y0, x1, y1 in the image's pixels. */
export function objectsIn(outputs, image, threshold) {
  const sides = [image.width, image.height];
  let found = candidates(outputs, threshold).sort((a, b) => b.score - a.score);
  // @if !stretch
  const stretch = fittedSize(image).map((side, axis) => [WIDTH, HEIGHT][axis] / side);
  found = found.map((object) => ({ ...object, box: object.box.map((x, n) => (x - 0.5) * stretch[n % 2] + 0.5) }));
  // @end
  found = suppress(found);  // @ suppress
  found = found.filter((object) => !NAMES[object.class_id].startsWith("dont_show"));  // @ dont_show
  return found.map(({ class_id, score, box }) => (
    { class_id, name: NAMES[class_id], score, box: box.map((x, n) => Math.min(Math.max(x, 0), 1) * sides[n % 2]) }
  ));
}

/** The size of the image in the network's input. */
function fittedSize({ width, height }) {
  return [WIDTH, HEIGHT];  // @ stretch
  // @if !stretch
  const [across, down] = [(width * HEIGHT) / height, (height * WIDTH) / width].map((side) => Math.floor(side) || 1);
  return [Math.min(across, WIDTH), Math.min(down, HEIGHT)];  // @ letterbox
  return [Math.max(across, WIDTH), Math.max(down, HEIGHT)];  // @ crop
  // @end
}

/** As Darknet does. A canvas samples elsewhere, which can move a score by more than 0.1. */
function resize(image) {
  const [width, height] = fittedSize(image), { data } = image, { fround } = Math;
  const stepX = fround((image.width - 1) / (width - 1 || 1)), stepY = fround((image.height - 1) / (height - 1 || 1));
  const pixel = (y, x, channel) => {
    const at = 4 * (Math.min(y, image.height - 1) * image.width + Math.min(x, image.width - 1));
    return data[at + channel];  // @ colour
    return (data[at] * 9798 + data[at + 1] * 19235 + data[at + 2] * 3735 + 16384) >> 15;  // @ gray
  };
  const input = new Float32Array(BATCH * HEIGHT * WIDTH * CHANNELS).fill(127.5);
  for (let row = 0; row < HEIGHT; row++) {
    for (let column = 0; column < WIDTH; column++) {
      const y = row - Math.trunc((HEIGHT - height) / 2), x = column - Math.trunc((WIDTH - width) / 2);
      if (y < 0 || x < 0 || y >= height || x >= width) continue;  // @ letterbox
      const atY = fround(y * stepY), atX = x === width - 1 ? image.width - 1 : fround(x * stepX);
      const top = Math.floor(atY), left = Math.floor(atX), across = atX - left;
      const upper = fround(1 - (atY - top));
      const lower = y === height - 1 ? 0 : atY - top; // Darknet's last row has no lower term
      for (let channel = 0; channel < CHANNELS; channel++) {
        // Each step is rounded to float32, as in Darknet, since an int8 model shows even that difference.
        const blended = (n) => fround(fround(pixel(top, n, channel) * upper) + fround(pixel(top + 1, n, channel) * lower));
        const first = blended(left);
        const value = first + fround(fround(blended(left + 1) - first) * across);
        input[(row * WIDTH + column) * CHANNELS + channel] = value;  // @ !nchw
        input[(channel * HEIGHT + row) * WIDTH + column] = value;  // @ nchw
      }
    }
  }
  return input;
}

/** With corners in fractions of the network's input. */
function candidates(outputs, threshold) {
  const found = [];
  // @if rows
  const classes = NAMES.length;
  const add = (x, y, width, height, score, class_id) => {
    if (score > threshold) found.push({ class_id, score, box: [x - width / 2, y - height / 2, x + width / 2, y + height / 2] });
  };
  // @end
  // @if raw
  outputs.forEach(({ data, dims }, head) => {
    let rows, columns;
    [, rows, columns] = dims;  // @ !nchw
    [, , rows, columns] = dims;  // @ nchw
    for (let slots = ANCHORS[head].length, box = 0; box < rows * columns * slots; box++) {
      const cell = Math.floor(box / slots), slot = box % slots;
      const value = (n) => {
        return data[box * (5 + classes) + n];  // @ !nchw
        return data[(slot * (5 + classes) + n) * rows * columns + cell];  // @ nchw
      };
      const squashed = (n) => {
        return 1 / (1 + Math.exp(-value(n)));  // @ !new_coords
        return value(n); // the model has applied the logistic  // @ new_coords
      };
      const side = (axis) => {
        return Math.exp(value(2 + axis)) * ANCHORS[head][slot][axis];  // @ !new_coords
        return 4 * value(2 + axis) ** 2 * ANCHORS[head][slot][axis];  // @ new_coords
      };
      const probability = (id) => {
        return squashed(5 + id);  // @ !softmax
        return 1 / NAMES.reduce((sum, _, other) => sum + Math.exp(value(5 + other) - value(5 + id)), 0);  // @ softmax
      };
      if (!(squashed(4) > threshold)) continue;
      const x = ((cell % columns) + 0.5 + (squashed(0) - 0.5) * SCALES_X_Y[head]) / columns;
      const y = (Math.floor(cell / columns) + 0.5 + (squashed(1) - 0.5) * SCALES_X_Y[head]) / rows;
      for (let id = 0; id < classes; id++) add(x, y, side(0) / WIDTH, side(1) / HEIGHT, squashed(4) * probability(id), id);
    }
  });
  // @end
  // @if !raw
  const values = outputs[0].data.subarray(0, outputs[0].data.length / BATCH);
  // @end
  // @if boxes|yolov5|opencv
  for (let at = 0; at < values.length; at += 5 + classes) {
    const row = values.subarray(at);
    for (let id = 0; id < classes; id++) { // a box can count for several classes
      add(row[0] / WIDTH, row[1] / HEIGHT, row[2] / WIDTH, row[3] / HEIGHT, row[4] * row[5 + id], id);  // @ !opencv
      add(row[0], row[1], row[2], row[3], row[5 + id], id);  // @ opencv
    }
  }
  // @end
  // @if yolov8
  for (let boxes = values.length / (4 + classes), box = 0; box < boxes; box++) {
    const value = (n) => values[n * boxes + box];
    for (let id = 0; id < classes; id++) {
      add(value(0) / WIDTH, value(1) / HEIGHT, value(2) / WIDTH, value(3) / HEIGHT, value(4 + id), id);
    }
  }
  // @end
  // @if deepstream
  for (let at = 0; at < values.length; at += 6) {
    const [x0, y0, x1, y1, score, class_id] = values.subarray(at, at + 6);
    if (score > threshold) found.push({ class_id, score, box: [x0 / WIDTH, y0 / HEIGHT, x1 / WIDTH, y1 / HEIGHT] });
  }
  // @end
  // @if nms
  const [, classIds, scores, [count]] = outputs.map((output) => output.data);
  for (let n = 0; n < count; n++) {
    const [y0, x0, y1, x1] = values.subarray(4 * n);
    if (scores[n] > threshold) found.push({ class_id: classIds[n], score: scores[n], box: [x0, y0, x1, y1] });
  }
  // @end
  return found;
}
// @if suppress

function overlap(a, b) {
  const inner = (n) => Math.max(Math.min(a[n + 2], b[n + 2]) - Math.max(a[n], b[n]), 0);
  const common = inner(0) * inner(1);
  let iou = common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common || 1);
  // @if distance
  const outer = (n) => Math.max(a[n + 2], b[n + 2]) - Math.min(a[n], b[n]);
  const distance = Math.hypot(a[0] + a[2] - b[0] - b[2], a[1] + a[3] - b[1] - b[3]) / 2;
  iou -= (distance / (Math.hypot(outer(0), outer(1)) || 1)) ** (2 * DISTANCE_POWER); // as the cfg's nms_kind asks
  // @end
  return iou;
}

/** The boxes that no better one of their class overlaps. They come best first. */
function suppress(found) {
  const keptByClass = NAMES.map(() => []);
  return found.filter((object) => {
    const rivals = keptByClass[object.class_id];
    const isBeaten = rivals.some((other) => overlap(other.box, object.box) > IOU_THRESHOLD);
    if (!isBeaten) rivals.push(object);
    return !isBeaten;
  });
}
// @end
