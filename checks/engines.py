"""Run a file as a user's program does, in engines that yoloconv does not depend on.

Each takes the model, one float batch and the names of the outputs. Python 3.7 must be able to read this.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


def opencv(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    import cv2

    net = cv2.dnn.readNetFromONNX(model)
    net.setInput(batch)
    return f"OpenCV {cv2.__version__}", list(net.forward(list(names)))


def tflite_runtime(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    from tflite_runtime import __version__
    from tflite_runtime.interpreter import Interpreter

    outputs = Interpreter(model).get_signature_runner()(inputs=batch)
    return f"tflite-runtime {__version__} with NumPy {np.__version__}", [outputs[name] for name in names]


def onnxruntime(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    import onnxruntime

    return "ONNX Runtime", onnxruntime.InferenceSession(model).run(list(names), {"inputs": batch})


def openvino(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    import openvino

    # Where the CPU has bfloat16, OpenVINO would choose it.
    outputs = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch)
    return f"OpenVINO {openvino.get_version().split('-')[0]}", [outputs[name] for name in names]


def ncnn(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    import ncnn

    (pnnx,) = Path(sys.prefix).glob("lib/*/site-packages/pnnx/pnnx")  # its Python wrapper would need PyTorch
    net = ncnn.Net()
    net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = net.opt.use_bf16_storage = False
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(model, f"{folder}/m.onnx")
        command = [str(pnnx), "m.onnx", f"inputshape={list(batch.shape)}".replace(" ", ""), "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        if net.load_param(f"{folder}/m.ncnn.param") or net.load_model(f"{folder}/m.ncnn.bin"):
            sys.exit(f"ncnn cannot load what pnnx made of {model}")
    with net.create_extractor() as extractor:
        extractor.input("in0", ncnn.Mat(batch[0]).clone())
        outputs = [np.array(extractor.extract(f"out{number}")[1])[None] for number in range(len(names))]
    return f"ncnn {ncnn.__version__}", outputs


def web(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    request = {"model": model, "dims": batch.shape, "names": names}
    command = ["node", str(Path(__file__).with_name("web.cjs")), json.dumps(request)]
    reply = json.loads(subprocess.run(command, input=batch.tobytes(), stdout=subprocess.PIPE, check=True).stdout)
    return f"onnxruntime-web {reply['version']}", [np.reshape(each["data"], each["dims"]) for each in reply["outputs"]]


def micro(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(model, arena_size=2**26)
    integer = interpreter.get_input_details(0)["dtype"] == np.int8
    interpreter.set_input((batch - 128).astype(np.int8) if integer else batch, 0)
    interpreter.invoke()
    outputs = [interpreter.get_output(number) for number in range(len(names))]
    if integer:
        encodings = [interpreter.get_output_details(number)["quantization_parameters"] for number in range(len(names))]
        outputs = [
            (outputs[n].astype(float) - each["zero_points"]) * each["scales"] for n, each in enumerate(encodings)
        ]
    return "TFLite Micro", outputs


def tf1(model: str, batch: Any, names: Sequence[str]) -> tuple[str, list[Any]]:
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(model).read_bytes()), name="")
        return f"TensorFlow {tf.__version__}", session.run([f"{name}:0" for name in names], {"inputs:0": batch})
