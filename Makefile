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
# The cfg beside yolov3-tiny's weights has another mask than their training, so its bundled name is given.
model = $(if $(filter yolov3-tiny-official,$(1)),yolov3-tiny $(call weights,yolov3-tiny),$(call weights,$(1)))
# One thread for each test process: spinning BLAS threads would fight over the cores.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4
CHECKED_MODELS := yolov3-tiny yolov4-tiny yolo-fastest-1.1-xl

.PHONY: demo light test lint sweep accuracy bench bench-cluster train test-opencv5 test-lowest check-clients check-mediapipe check-old-tflite
.PHONY: check-opencv4 check-opencv5 check-openvino check-ncnn check-web check-micro check-tf1 check-report check-light check-examples check-supervision

demo: .venv/installed
	$(BIN)/yoloconv demo

LIGHT ?= .venv-light
light:
	$(PYTHON) -m venv $(LIGHT)
	$(LIGHT)/bin/python -m pip install --quiet --requirement requirements-light.txt
	$(LIGHT)/bin/python -m pip install --quiet --no-deps .
	@echo "Installed $(LIGHT)/bin/yoloconv"

check-light: light
	! $(LIGHT)/bin/python -m pip show --quiet tensorflow
	$(LIGHT)/bin/yoloconv convert weights/shapes.weights -o build/light.tflite -o build/light.onnx
	$(LIGHT)/bin/yoloconv convert weights/shapes.weights -o build/light.pb --no-verify
	$(LIGHT)/bin/yoloconv inspect build/light.pb
	for model in weights/shapes.weights build/light.tflite build/light.onnx; do \
		$(LIGHT)/bin/yoloconv detect $$model weights/samples -o build/light-results || exit 1; done

test: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sweep: .venv/installed-dev
	$(PYTEST) -m sweep
	YOLOCONV_TEST_EXAMPLES=10 $(PYTEST) tests/graph/test_properties.py tests/results/test_folders.py tests/foreign/test_endings.py

accuracy: $(foreach m,yolov3-tiny-official yolov4-tiny yolo-fastest-1.1-xl yolo-fastest-1.1,build/$(m).tflite build/$(m)-fp16.tflite build/$(m)-int8.tflite build/$(m)-int8.onnx)
	$(BIN)/yoloconv eval $^ $(DATA)/coco/images

bench: .venv/installed-dev .envs/openvino-engine/installed
	$(BIN)/python -m compileall -q yoloconv benchmarks # as pip does when it installs
	$(BIN)/python -m benchmarks.run --data $(DATA) $(BENCH_ARGS)

bench-cluster: .venv/installed-dev
	$(BIN)/python -m benchmarks.coordinator

train: .venv/installed
	$(BIN)/python -m training.train

test-opencv5: .envs/opencv5/installed
	PYTHONPATH=$(CURDIR)/.envs/opencv5/packages $(BIN)/python -c 'import cv2; assert cv2.__version__[0] == "5"'
	PYTHONPATH=$(CURDIR)/.envs/opencv5/packages $(PYTEST)

test-lowest: .envs/uv/installed
	.envs/uv/bin/uv venv --quiet --seed --clear --python $(PYTHON) .envs/lowest
	.envs/uv/bin/uv pip install --quiet --python .envs/lowest --resolution lowest-direct --editable '.[onnx,eval,heic,cluster]'
	.envs/uv/bin/uv pip install --quiet --python .envs/lowest --editable '.[dev]'
	$(subst $(BIN),.envs/lowest/bin,$(PYTEST))

# $(call agree,environment,engine,models,endings): each of those exports against Darknet's rows
exports = $(foreach m,$(1),$(addprefix build/$(m),$(2)))
agree = $(foreach m,$(3),.envs/$(1)/bin/python -m checks.same_rows $(2) $(DATA)/models/$(m)/$(m).npz $(call exports,$(m),$(4)) &&) true
programs = $(foreach m,$(CHECKED_MODELS),.envs/$(1)/bin/python -m checks.opencv_programs $(2) build/$(m)-opencv4.json \
	$(DATA)/photos $(DATA)/models/$(m)/$(m).cfg $(subst %,$(m),$(3)) &&) true

check-clients: check-opencv5 check-openvino check-ncnn check-web check-micro check-tf1

OPENCV_FILES := .onnx -opencv.onnx -yolov8.onnx
check-opencv4: .envs/opencv4-only/installed .envs/opencv46/installed $(call exports,$(CHECKED_MODELS),$(OPENCV_FILES))
	@$(call agree,opencv4-only,opencv,$(CHECKED_MODELS),$(OPENCV_FILES))
	@$(call agree,opencv46,opencv,$(CHECKED_MODELS),$(OPENCV_FILES))
	@$(call programs,opencv4-only,record,$(call weights,%))
	@$(call programs,opencv4-only,compare,build/%-opencv.onnx)

check-opencv5: check-opencv4 .envs/opencv5-only/installed $(call exports,$(CHECKED_MODELS),-opencv-model.onnx)
	@$(call agree,opencv5-only,opencv,$(CHECKED_MODELS),$(OPENCV_FILES))
	@$(call programs,opencv5-only,compare,build/%-opencv.onnx build/%-opencv-model.onnx)

ONNX_FILES := .onnx -yolov8.onnx -nms.onnx -int8.onnx
check-openvino: .envs/openvino/installed .envs/openvino-engine/installed $(call exports,$(CHECKED_MODELS),$(ONNX_FILES))
	@$(call agree,openvino,openvino,$(CHECKED_MODELS),$(ONNX_FILES))
	PYTHONPATH=$(CURDIR)/.envs/openvino-engine/packages $(PYTEST) tests/engines/test_choice.py

check-ncnn: .envs/ncnn/installed $(call exports,$(CHECKED_MODELS),-yolov5.onnx -yolov8.onnx)
	@$(call agree,ncnn,ncnn,$(CHECKED_MODELS),-yolov5.onnx -yolov8.onnx)

check-web: export NODE_PATH := $(CURDIR)/.envs/web/node_modules
check-web: export PATH := $(CURDIR)/.envs/web/bin:$(PATH)
check-web: .envs/web/installed $(call exports,$(CHECKED_MODELS),$(ONNX_FILES))
	@$(call agree,web,web,$(CHECKED_MODELS),$(ONNX_FILES))

check-micro: .envs/micro/installed .venv/installed-dev $(call exports,$(CHECKED_MODELS),-raw-int8.tflite)
	@$(call agree,micro,micro,$(CHECKED_MODELS),-raw-int8.tflite)
	$(BIN)/python -m checks.micro_arena .envs/micro/bin/python $(DATA)/coco/calibration \
		$(foreach m,yolo-fastest-1.1 yolov3-tiny yolov4-tiny,$(call weights,$(m)))

check-old-tflite: .envs/old-tflite/installed $(CHECKED_MODELS:%=build/%.tflite)
	@$(call agree,old-tflite,tflite_runtime,$(CHECKED_MODELS),.tflite)

check-supervision: .envs/supervision/installed .venv/installed
	$(BIN)/yoloconv detect weights/shapes.weights weights/samples -o build/labelled --format voc dataset
	.envs/supervision/bin/python -m checks.supervision_loads weights/samples build/labelled

check-mediapipe: .envs/mediapipe/installed build/yolov4-tiny-nms.tflite build/yolov4-tiny-nms-int8.tflite
	.envs/mediapipe/bin/python -m checks.mediapipe_dog $(DATA)/photos/dog.jpg $(filter %.tflite,$^)

CHROMIUM ?= $(shell command -v chromium)
REPORT := $(BIN)/yoloconv eval > /dev/null --report build/report
check-report: .envs/browser/installed .venv/installed-dev
	$(REPORT)-1.html $(call weights,person-gray) $(DATA)/coco/images --labels $(PERSONS)
	$(REPORT)-6.html weights/shapes.weights weights/samples
	$(REPORT)-80.html $(call weights,yolo-fastest-1.1-xl) $(DATA)/coco/images
	$(REPORT)-models.html $(foreach m,$(CHECKED_MODELS),$(call weights,$(m))) $(DATA)/coco/images
	$(REPORT)-failed.html build/backup weights/samples --cfg weights/shapes.cfg --names build/backup/long.names; test $$? = 1
	.envs/browser/bin/python -m checks.report_page $(CHROMIUM) build/report-*.html

check-examples: .venv/installed-dev $(patsubst %,.envs/%/installed,cpp web vela example-tools)
	CHROMIUM=$(CHROMIUM) PYTHONPATH=$(CURDIR)/.envs/example-tools/packages $(PYTEST) tests/examples/test_examples.py tests/examples/other_languages.py

# A training in which one checkpoint is cut off, with class names that begin alike.
check-report: build/backup
build/backup:
	mkdir -p $@
	for n in 1 2 4; do cp weights/shapes.weights $@/shapes_$${n}000.weights; done
	head -c 9000 weights/shapes.weights > $@/shapes_3000.weights
	sed 's/^/a defect on the upper side of the housing in the shape of a /' weights/shapes.names > $@/long.names

# COCO's labels of its first class, for a model that has only that one.
PERSONS := build/persons
check-report: $(PERSONS)
$(PERSONS):
	mkdir -p $@/val
	for file in $(DATA)/coco/labels/val/*.txt; do sed -n '/^0 /p' $$file > $@/val/$${file##*/}; done

TF1_GRAPH := tests/data/faults/graphs/frozen-in-tf1.15.pb
check-tf1: export TF_CPP_MIN_LOG_LEVEL := 3
check-tf1: .envs/tf1/installed .venv/installed $(call exports,$(CHECKED_MODELS),.pb -nms.pb)
	@$(call agree,tf1,tf1,$(CHECKED_MODELS),.pb -nms.pb)
	$(BIN)/yoloconv optimize $(TF1_GRAPH) --set training=false -o build/tf1-optimized.pb
	.envs/tf1/bin/python -m checks.tf1_optimized $(TF1_GRAPH) build/tf1-optimized.pb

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

# OpenVINO likewise, without its telemetry package.
.envs/openvino-engine/installed: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(@D)/packages openvino
	touch $@

.envs/example-tools/installed: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --target $(@D)/packages playwright pypdf
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --pre --target $(@D)/packages tflite-micro
	touch $@

.envs/cpp/installed:
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge 'onnxruntime-cpp=*=*cpu*' \
		'libopencv=*=headless*' cxx-compiler cmake make ninja
	touch $@

# Environments without yoloconv, as on a user's device.
PACKAGES_opencv4-only := 'opencv-python-headless<5'
PACKAGES_opencv5-only := 'opencv-python-headless>=5'
PACKAGES_old-tflite := tflite-runtime==2.14.0 'numpy<2'
PACKAGES_vela := ethos-u-vela
PACKAGES_supervision := supervision
PACKAGES_uv := uv
PACKAGES_opencv46 := opencv-python-headless==4.6.0.66 'numpy<2'
PACKAGES_browser := playwright pypdf
PACKAGES_mediapipe := mediapipe
PACKAGES_micro := --pre tflite-micro
# Their other dependencies are OpenVINO's telemetry and PyTorch.
PACKAGES_openvino := --no-deps openvino numpy packaging
PACKAGES_ncnn := --no-deps ncnn pnnx numpy
.envs/web/installed:
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge nodejs python=3.12 pip
	$(@D)/bin/python -m pip install --quiet onnxruntime
	PATH=$(CURDIR)/$(@D)/bin:$$PATH npm install --prefix $(@D) --silent --no-package-lock --no-audit --no-fund \
		--no-update-notifier --ignore-scripts onnxruntime-web
	touch $@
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
# $(call export_rule,ending,options). Of the rules that fit a name, make takes the one with the longest ending.
define export_rule
build/%$(1): $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $$(call model,$$*) -o $$@ $(2) > /dev/null
endef
$(foreach s,.pb .tflite .onnx,$(eval $(call export_rule,$(s))))
$(foreach s,.tflite .onnx,$(eval $(call export_rule,-int8$(s),$(INT8))))
$(foreach t,opencv opencv-model yolov5 yolov8,$(eval $(call export_rule,-$(t).onnx,--for $(t))))
$(foreach s,.pb .onnx,$(eval $(call export_rule,-nms$(s),--outputs nms --input-type float32)))
$(eval $(call export_rule,-nms.tflite,--outputs nms))
$(eval $(call export_rule,-nms-int8.tflite,--outputs nms $(INT8)))
$(eval $(call export_rule,-raw-int8.tflite,--outputs raw $(INT8)))
$(eval $(call export_rule,-fp16.tflite,--quantize fp16))
