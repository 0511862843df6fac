// Runs the model, so that the page stays responsive. It says when it is ready, and answers each image once.
import { load, LOWEST_THRESHOLD, objectsIn } from "./detector.js";

function pixelsOf(bitmap) {
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

try {
  const run = await load();
  onmessage = async ({ data: bitmap }) => {
    try {
      const image = pixelsOf(bitmap);
      postMessage({ objects: objectsIn(await run(image), image, LOWEST_THRESHOLD) });
    } catch (error) {
      postMessage({ error: error.message });
    } finally {
      bitmap.close();
    }
  };
  postMessage({});
} catch (error) {
  postMessage({ error: error.message });
}
