# Every target does its own set-up, in .venv.
PYTHON ?= python3
CONDA ?= micromamba
# Other people's models and photos, which the repository does not hold: see docs/development.md.
YOLOCONV_TEST_DATA ?= ../shared
export YOLOCONV_TEST_DATA
# ONNX Runtime reports its use to Microsoft unless this is set.
export ORT_DISABLE_TELEMETRY := 1

BIN := .venv/bin
DATA := $(YOLOCONV_TEST_DATA)
weights = $(DATA)/models/$(1)/$(1).weights
# One thread for each test process: spinning BLAS threads would fight over the cores.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4
CHECKED_MODELS := yolov3-tiny yolov4-tiny yolo-fastest-1.1-xl

.PHONY: demo test lint sweep accuracy bench train test-opencv5 check-opencv5 check-mediapipe check-old-tflite check-tf1

demo: .venv/installed
	$(BIN)/yoloconv demo

test: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sweep: .venv/installed-dev
	$(PYTEST) -m sweep
	YOLOCONV_TEST_EXAMPLES=10 $(PYTEST) tests/test_properties.py

accuracy: $(foreach m,$(CHECKED_MODELS) yolo-fastest-1.1,build/$(m).tflite build/$(m)-fp16.tflite build/$(m)-int8.tflite)
	$(BIN)/yoloconv eval $^ $(DATA)/coco/images

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.run --data $(DATA) $(BENCH_ARGS)

train: .venv/installed
	$(BIN)/python -m training.train

test-opencv5: .envs/opencv5/installed
	PYTHONPATH=$(CURDIR)/.envs/opencv5/packages $(BIN)/python -c 'import cv2; assert cv2.__version__[0] == "5"'
	PYTHONPATH=$(CURDIR)/.envs/opencv5/packages $(PYTEST)

check-opencv5: .envs/opencv5-only/installed $(CHECKED_MODELS:%=build/%.onnx)
	$(foreach m,$(CHECKED_MODELS),.envs/opencv5-only/bin/python -m checks.same_rows build/$(m).onnx $(DATA)/models/$(m)/$(m).npz &&) true

check-old-tflite: .envs/old-tflite/installed $(CHECKED_MODELS:%=build/%.tflite)
	$(foreach m,$(CHECKED_MODELS),.envs/old-tflite/bin/python -m checks.same_rows build/$(m).tflite $(DATA)/models/$(m)/$(m).npz &&) true

check-mediapipe: .envs/mediapipe/installed build/yolov4-tiny-nms.tflite build/yolov4-tiny-nms-int8.tflite
	.envs/mediapipe/bin/python -m checks.mediapipe_dog $(DATA)/photos/dog.jpg $(filter %.tflite,$^)

TF1_GRAPH := tests/data/faults/graphs/frozen-in-tf1.15.pb
check-tf1: .envs/tf1/installed .venv/installed
	$(BIN)/yoloconv optimize $(TF1_GRAPH) --set training=false -o build/tf1-optimized.pb
	TF_CPP_MIN_LOG_LEVEL=3 .envs/tf1/bin/python -m checks.tf1_optimized $(TF1_GRAPH) build/tf1-optimized.pb

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch .venv/installed $@

# OpenCV 5 alone, to stand before .venv's OpenCV 4 on the path.
.envs/opencv5/installed: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(@D)/packages 'opencv-python-headless>=5'
	touch $@

# Environments without yoloconv, as on a user's device.
PACKAGES_opencv5-only := 'opencv-python-headless>=5'
PACKAGES_old-tflite := tflite-runtime==2.14.0 'numpy<2'
PACKAGES_mediapipe := mediapipe
# TensorFlow 1.15 needs Python 3.7, which conda-forge still has.
.envs/tf1/installed:
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge python=3.7 pip
	$(@D)/bin/python -m pip install --quiet tensorflow==1.15.5 'protobuf<3.21'
	touch $@
.envs/%/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PACKAGES_$*)
	touch $@

EXPORT_NEEDS := .venv/installed-dev $(shell find yoloconv -name '*.py')
INT8 := --quantize int8 --calibration $(DATA)/coco/calibration
build/%-nms-int8.tflite: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@ --outputs nms $(INT8)
build/%-nms.tflite: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@ --outputs nms
build/%-int8.tflite: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@ $(INT8)
build/%-fp16.tflite: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@ --quantize fp16
build/%.tflite: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@
build/%.onnx: $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $(call weights,$*) -o $@
