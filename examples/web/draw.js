// An image with a labelled box around each object. The objects come best first.

const colourOf = (object) => `hsl(${object.class_id * 137} 90% 65%)`;

/** The marks keep a right-to-left name from mixing with its score. */
export const labelOf = ({ name, score }) => `\u2068${name}\u2069 ${score.toFixed(2)}`;

/** Long names often differ only at their end, so the middle goes. The list has them whole. */
function shortened(name) {
  const letters = [...new Intl.Segmenter().segment(name)].map(({ segment }) => segment);
  return letters.length > 16 ? `${letters.slice(0, 7).join("")}…${letters.slice(-8).join("")}` : name;
}

/** A copy that is no larger than the screen, so that drawing it again is quick. */
export async function forTheScreen(bitmap) {
  const scale = Math.min(1, (devicePixelRatio * Math.max(screen.width, screen.height)) / Math.max(bitmap.width, bitmap.height));
  const [resizeWidth, resizeHeight] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  return { bitmap: await createImageBitmap(bitmap, { resizeWidth, resizeHeight, resizeQuality: "medium" }), scale };
}

export function draw(canvas, { bitmap, scale }, found) {
  const objects = found.map((object) => ({ ...object, name: shortened(object.name), box: object.box.map((x) => x * scale) }));
  canvas.width = bitmap.width;
  canvas.height = bitmap.height;
  const context = canvas.getContext("2d");
  context.drawImage(bitmap, 0, 0);
  const unit = canvas.width / canvas.clientWidth; // so that the lettering has one size on the screen
  Object.assign(context, { font: `${13 * unit}px system-ui`, lineWidth: 2 * unit, textBaseline: "top" });
  for (const object of [...objects].reverse()) {
    const [x0, y0, x1, y1] = object.box;
    context.strokeStyle = colourOf(object);
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
  }
  const taken = [];
  for (const object of objects) {
    const width = Math.min(context.measureText(labelOf(object)).width + 6 * unit, canvas.width);
    const place = freePlace(object.box, width, 17 * unit, canvas, taken);
    if (!place) continue;
    taken.push(place);
    context.fillStyle = colourOf(object);
    context.fillRect(place.left, place.top, place.width, place.height);
    context.fillStyle = "black";
    context.fillText(labelOf(object), place.left + 3 * unit, place.top + 2 * unit, width - 6 * unit);
  }
}

/** Above the box, inside it or below it, within the image and clear of the better labels. */
function freePlace([x0, y0, , y1], width, height, canvas, taken) {
  const left = Math.min(x0, canvas.width - width);
  const isFree = (top) => taken.every((other) => (
    left >= other.left + other.width || left + width <= other.left || Math.abs(top - other.top) >= height
  ));
  const top = [y0 - height, y0, y1].find((top) => top >= 0 && top + height <= canvas.height && isFree(top));
  return top === undefined ? undefined : { left, top, width, height };
}
