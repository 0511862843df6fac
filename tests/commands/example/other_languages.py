"""The example programs in C++, for the web and for microcontrollers. `make check-examples` sets up what they need."""

import ctypes
import json
import os
import re
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from playwright.sync_api import expect, sync_playwright
from tflite_micro import runtime

import yoloconv
from checks.report_page import QUIET
from tests.helpers.example_cases import CASES, ONNX_CASES, assert_same_as_detect, exported, images
from tests.support import DEMO, ROOT, SAMPLES, SHARED, expects_warnings, needs_shared, trained
from yoloconv.engines import litert
from yoloconv.images.image_files import read_image, with_channels

ENVS, STRICT = ROOT / ".envs", ["-Wall", "-Wextra", "-Werror"]
every_case = pytest.mark.parametrize("case", (CASES | ONNX_CASES).values(), ids=list(CASES | ONNX_CASES))


def run(*command, cwd=None, **environment):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@expects_warnings("expects letterboxed images", "reached that limit")
@every_case
def test_cpp(case, tmp_path):
    model, paths = exported(case, tmp_path / "m.onnx"), images(tmp_path)
    folder = yoloconv.example(model, tmp_path / "out", language="cpp").folder
    tools = {"cwd": folder, "PATH": f"{ENVS}/cpp/bin:{os.environ['PATH']}", "CXXFLAGS": " ".join(STRICT)}
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={ENVS}/cpp", **tools)
    run("cmake", "--build", "build", **tools)
    assert_same_as_detect(list(map(json.loads, run(folder / "build/detect", *paths).split("\n")[:-1])), model, paths)


@pytest.fixture
def page(tmp_path):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "out")) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        options = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *QUIET[1:], *camera]
        browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=options)
        yield browser.new_page(base_url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def published(model, folder):
    """As after `npm install`, on a host that drops node_modules."""
    (yoloconv.example(model, folder, language="web").folder / "node_modules").symlink_to(ENVS / "web/node_modules")
    run(ENVS / "web/bin/npm", "run", "postinstall", "--no-update-notifier", cwd=folder, PATH=f"{ENVS}/web/bin:/bin")
    (folder / "node_modules").unlink()
    assert not list(folder.rglob("*.mjs"))


def opened(page, model, folder):
    published(model, folder)
    page.goto("/")
    expect(page.locator("#status")).to_have_text("Ready.", timeout=60_000)


def objects_on(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#status")).to_contain_text(f" in {path.name}.", timeout=60_000)
    return {"detections": page.evaluate("[...document.querySelectorAll('li')].map(e => JSON.parse(e.dataset.object))")}


@expects_warnings("expects letterboxed images", "reached that limit")
@every_case
def test_web(case, page, tmp_path):
    model, paths = exported(case, tmp_path / "m.onnx"), [tmp_path / f"{n}.png" for n in range(6)]
    for source, path in zip(images(tmp_path), paths, strict=False):
        cv2.imwrite(str(path), cv2.imread(str(source)))
    opened(page, model, tmp_path / "out")
    assert_same_as_detect([objects_on(page, path) for path in paths], model, paths)


def test_the_pages_controls(page, demo_exports, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append(request.method))
    opened(page, demo_exports[".onnx"], tmp_path / "out")
    (ROOT / "build").mkdir(exist_ok=True)
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme="dark" if width < 1000 else "light")
        count = len(objects_on(page, SAMPLES / "scene-1.jpg")["detections"])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.screenshot(path=ROOT / f"build/example-{width}.png")
    photo = tmp_path / "blurred.png"  # for scores of every size
    cv2.imwrite(str(photo), cv2.blur(cv2.imread(str(SAMPLES / "scene-1.jpg")), (25, 25)))
    scores = [each["score"] for each in objects_on(page, photo)["detections"]]
    page.locator("#threshold").press("End")
    assert count
    assert page.locator("li").count() == sum(score > 0.95 for score in scores) < len(scores)
    page.set_input_files("#file", Path(__file__))
    expect(page.locator(".error")).to_contain_text("cannot be read")
    page.locator("#camera").press("Enter")
    expect(page.locator("#status")).to_contain_text("object", timeout=60_000)
    assert set(asked) == {"GET"}


@needs_shared
def test_int8_in_the_browser(page, tmp_path):
    paths = images(tmp_path)
    model = exported(("trained", {"quantize": "int8", "calibration": paths}), tmp_path / "m.onnx")
    opened(page, model, tmp_path / "out")
    assert_same_as_detect([objects_on(page, path) for path in paths], model, paths)


SLOW_CAMERA = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.tracks = [];
navigator.mediaDevices.getUserMedia = async (wanted) => {
  await new Promise((resolve) => setTimeout(resolve, 300));
  if (window.fault) throw new DOMException("", window.fault);
  const stream = await ask(wanted);
  tracks.push(...stream.getTracks());
  return stream;
};"""


def test_the_camera_has_one_state(page, demo_exports, tmp_path):
    page.add_init_script(SLOW_CAMERA)
    opened(page, demo_exports[".onnx"], tmp_path / "out")
    page.dblclick("#camera")
    page.click("#camera")
    expect(page.locator("#status")).to_contain_text("in the camera", timeout=60_000)
    page.click("#camera")
    assert page.evaluate("tracks.map(track => track.readyState)") == ["ended", "ended"]
    page.click("#camera")
    expect(page.locator("#status")).to_contain_text("in the camera", timeout=60_000)
    page.evaluate("tracks.at(-1).stop()")
    expect(page.locator(".error")).to_contain_text("unplugged")
    page.evaluate("window.fault = 'NotReadableError'")
    page.click("#camera")
    expect(page.locator(".error")).to_contain_text("busy")
    expect(page.locator("#camera")).to_have_text("Start the camera")


SLOW_IMAGE = """
const decode = createImageBitmap;
createImageBitmap = async (file, options) => {
  if (file.name === "scene-0.jpg") await new Promise((resolve) => setTimeout(resolve, 1500));
  return decode(file, options);
};
window.blocked = [];
const note = (list) => blocked.push(...list.getEntries().map((task) => task.duration));
new PerformanceObserver(note).observe({ type: "longtask" });
"""


def test_the_last_image_counts_and_the_page_stays_free(page, tmp_path):
    page.add_init_script(SLOW_IMAGE)
    published(yoloconv.convert(DEMO, None, tmp_path / "m.onnx", size=1280, verify=False)[0].path, tmp_path / "out")
    page.goto("/")
    objects_on(page, SAMPLES / "scene-2.jpg")  # while the model loads
    page.evaluate("blocked.length = 0")
    page.set_input_files("#file", SAMPLES / "scene-0.jpg")
    wanted = objects_on(page, SAMPLES / "scene-1.jpg")
    page.wait_for_timeout(4000)
    expect(page.locator("#status")).to_contain_text("in scene-1.jpg")
    assert page.locator("li").count() == len(wanted["detections"])
    assert page.evaluate("Math.max(0, ...blocked)") < 200


@pytest.mark.parametrize("name", ["model.onnx", "runtime/ort.wasm", "runtime/ort.js", "worker.js"])
def test_a_missing_or_cut_off_file_is_named(name, page, demo_exports, tmp_path):
    published(demo_exports[".onnx"], tmp_path / "out")
    for spoil in (partial(os.truncate, length=500), os.unlink):
        spoil(tmp_path / "out" / name)
        own = page.context.browser.new_page()  # with a cache of its own
        own.goto(page.goto("/").url)
        expect(own.locator(".error")).to_contain_text(f"{name} is ", timeout=60_000)


def test_a_lost_connection_is_named(page, demo_exports, tmp_path):
    published(demo_exports[".onnx"], tmp_path / "out")
    page.context.route("**/model.onnx", lambda route: route.abort())
    page.goto("/")
    expect(page.locator(".error")).to_contain_text("connection was lost while model.onnx", timeout=60_000)


def test_another_model_in_its_place_is_noticed(page, demo_exports, tmp_path):
    published(demo_exports[".onnx"], tmp_path / "out")
    yoloconv.convert(DEMO, None, tmp_path / "other.onnx", resize="letterbox", verify=False)
    (tmp_path / "other.onnx").replace(tmp_path / "out/model.onnx")
    page.goto("/")
    expect(page.locator(".error")).to_contain_text("Run yoloconv example again", timeout=60_000)


SPY = """
window.texts = [];
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  texts.push(text);
  return fillText.call(this, text, ...rest);
};"""


def test_own_thresholds_long_names_and_a_huge_photo(page, tmp_path):
    names = [
        f"a defect of the housing in the shape of a {name}" for name in DEMO.with_suffix(".names").read_text().split()
    ]
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", names=names, threshold={3: 0.6}, verify=False)
    cv2.imwrite(str(tmp_path / "huge.jpg"), cv2.resize(cv2.imread(str(SAMPLES / "scene-1.jpg")), (6000, 6000)))
    page.add_init_script(SPY)
    opened(page, export.path, tmp_path / "out")
    assert max(each["box"][2] for each in objects_on(page, tmp_path / "huge.jpg")["detections"]) > 5000
    expect(page.locator("#own")).to_contain_text(re.compile("slider does not move.*a star.* 0.60"))
    assert page.evaluate("view.width <= devicePixelRatio * screen.width")
    assert 10 < max(map(len, page.evaluate("texts"))) < 25
    expect(page.locator("li").first).to_contain_text("a defect of the housing in the shape of a")
    (ROOT / "build").mkdir(exist_ok=True)
    page.screenshot(path=ROOT / "build/example-long-names.png")


def test_the_slider_follows_built_in_suppression(page, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", outputs="nms", threshold=0.4, max_detections=5)
    opened(page, export.path, tmp_path / "out")
    page.locator("#threshold").press("Home")
    objects_on(page, SAMPLES / "scene-1.jpg")
    expect(page.locator("#shown")).to_have_text("0.40")
    expect(page.locator("#status")).to_contain_text("the most that this model gives")


def test_cpp_finds_its_model_from_any_build_and_through_path(demo_exports, tmp_path):
    folder = yoloconv.example(demo_exports[".onnx"], tmp_path / "out", language="cpp").folder
    tools = {"cwd": folder, "PATH": f"{ENVS}/cpp/bin:{folder}/build/Release:{os.environ['PATH']}"}
    run("cmake", "-B", "build", "-G", "Ninja Multi-Config", f"-DCMAKE_PREFIX_PATH={ENVS}/cpp", **tools)
    run("cmake", "--build", "build", "--config", "Release", **tools)
    assert len(json.loads(run("detect", SAMPLES / "scene-1.jpg", **tools | {"cwd": tmp_path}))["detections"]) == 7


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_micro(case, tmp_path, monkeypatch):
    # These kernels round as TFLite Micro's do, to the last bit. XNNPACK's, which LiteRT prefers, do not.
    plain = partial(litert.Interpreter, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    paths = images(tmp_path)[:8]
    options = case[1] | {"outputs": "raw", "layout": None, "quantize": "int8", "calibration": paths}
    model = exported((case[0], options), tmp_path / "m.tflite")
    folder = yoloconv.example(model, tmp_path / "out", language="micro").folder
    run(
        "cc",
        "-std=c11",
        "-pedantic",
        *STRICT,
        "-O2",
        "-shared",
        "-fPIC",
        "yolo.c",
        "model_data.c",
        "-lm",
        "-o",
        "yolo.so",
        cwd=folder,
    )
    run("c++", *STRICT, "-fsyntax-only", "-xc++", "model_ops.h", "yolo.h", cwd=folder)
    monkeypatch.setattr(litert, "Interpreter", plain)
    library, detector = ctypes.CDLL(str(folder / "yolo.so")), yoloconv.Detector(model)
    data = bytes(
        (ctypes.c_ubyte * ctypes.c_uint.in_dll(library, "yolo_model_bytes").value).in_dll(library, "yolo_model")
    )
    arena = int(re.search(r"YOLO_ARENA_BYTES = (\d+)", (folder / "yolo.h").read_text())[1])
    interpreter, own, records = runtime.Interpreter.from_bytes(data, arena_size=arena), detector.description, []
    names = [name.decode() for name in (ctypes.c_char_p * len(own.names)).in_dll(library, "yolo_names")]
    for path in paths:
        image = np.ascontiguousarray(with_channels(read_image(path), own.channels))
        pixels, objects = np.zeros((1, *own.input_encoding.dims), np.int8), np.zeros(512, "4f4,f4,i4")
        library.yolo_resize(image.ctypes, image.shape[1], image.shape[0], pixels.ctypes)
        interpreter.set_input(pixels, 0)
        interpreter.invoke()
        heads = [interpreter.get_output(n) for n in range(len(own.heads))]
        pointers = (ctypes.c_void_p * len(heads))(*(head.ctypes.data for head in heads))
        count = library.yolo_decode(pointers, image.shape[1], image.shape[0], objects.ctypes, 512)
        records.append(
            {"detections": [{"box": b, "score": s, "class_id": n, "name": names[n]} for b, s, n in objects[:count]]}
        )
    assert_same_as_detect(records, model, paths)


@needs_shared
def test_vela_leaves_nothing_on_the_cpu(tmp_path):
    calibration = sorted((SHARED / "coco/calibration").glob("*.jpg"))[:8]
    model = yoloconv.convert(
        trained("yolov4-tiny"),
        None,
        tmp_path / "m.tflite",
        outputs="raw",
        quantize="int8",
        calibration=calibration,
        verify=False,
    )[0].path
    for npu in ("ethos-u55-128", "ethos-u85-256"):
        assert "CPU operators = 0 " in run(ENVS / "vela/bin/vela", model, "--accelerator-config", npu, cwd=tmp_path)
