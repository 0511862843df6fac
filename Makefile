# Every target does its own set-up. Keep to what make 3.81 knows, which is macOS's.
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
# Rising. pyproject.toml and make.py have the same range.
PYTHONS := 3.11 3.12 3.13 3.14
OLDEST := $(firstword $(PYTHONS))
NEWEST := $(lastword $(PYTHONS))
export CONDA ?= micromamba
# Other people's models and photos, which the repository does not hold: see docs/development.md.
YOLOCONV_TEST_DATA ?= ../shared
export YOLOCONV_TEST_DATA
# ONNX Runtime reports its use to Microsoft unless this is set.
export ORT_DISABLE_TELEMETRY := 1
# Many containers set this. The libraries are installed without bytecode, so each process would compile TensorFlow anew.
unexport PYTHONDONTWRITEBYTECODE

DATA := $(YOLOCONV_TEST_DATA)
weights = $(DATA)/models/$(1)/$(1).weights
# The cfg beside yolov3-tiny's weights has another mask than their training, so its bundled name is given.
model = $(if $(filter yolov3-tiny-official,$(1)),yolov3-tiny $(call weights,yolov3-tiny),$(call weights,$(1)))
# One thread for each test process: spinning BLAS threads would fight over the cores.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
CHECKED_MODELS := yolov3-tiny yolov4-tiny yolo-fastest-1.1-xl

.PHONY: demo light test lint stub sweep accuracy bench bench-cluster train constraints always
.PHONY: test-portable test-latest test-lowest check-windows check-workflow check-clients check-mediapipe check-old-tflite
.PHONY: check-opencv4 check-opencv5 check-openvino check-ncnn check-web check-micro check-tf1 check-report check-light check-examples check-supervision

demo: $(VENV)/installed
	$(BIN)/yoloconv demo

LIGHT ?= .venv-light
# The tested versions have no wheels for Intel Macs.
LIGHT_CONSTRAINTS = $(if $(filter Darwin-x86_64,$(shell uname -s)-$(shell uname -m)),,--constraint constraints.txt)
light:
	@$(PYTHON) make.py check-python
	$(PYTHON) -m venv $(LIGHT)
	$(LIGHT)/bin/python -m pip install --quiet $(LIGHT_CONSTRAINTS) --requirement requirements-light.txt
	$(LIGHT)/bin/python -m pip install --quiet --no-deps .
	@echo "Installed $(LIGHT)/bin/yoloconv"

check-light: light
	! $(LIGHT)/bin/python -m pip show --quiet tensorflow
	$(LIGHT)/bin/yoloconv convert weights/shapes.weights -o build/light.tflite -o build/light.onnx
	$(LIGHT)/bin/yoloconv convert weights/shapes.weights -o build/light.pb --no-verify
	$(LIGHT)/bin/yoloconv inspect build/light.pb
	for model in weights/shapes.weights build/light.tflite build/light.onnx; do \
		$(LIGHT)/bin/yoloconv detect $$model weights/samples -o build/light-results || exit 1; done

test: $(VENV)/installed-dev
	$(PYTEST)

test-portable: $(VENV)/installed-dev
	$(PYTEST) tests/platforms -m portable

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

stub: $(VENV)/installed-dev
	$(BIN)/python -m checks.stub
	$(BIN)/ruff check --quiet --select I --fix yoloconv/__init__.pyi
	$(BIN)/ruff format --quiet yoloconv/__init__.pyi

sweep: $(VENV)/installed-dev
	$(PYTEST) -m sweep
	YOLOCONV_TEST_EXAMPLES=10 $(PYTEST) tests/graph/test_properties.py tests/detection/results/test_folders.py tests/foreign/test_endings.py
	YOLOCONV_TEST_EXAMPLES=10 $(PYTEST) tests/importing/test_derivation.py -k random_networks

accuracy: $(foreach m,yolov3-tiny-official yolov4-tiny yolo-fastest-1.1-xl yolo-fastest-1.1,build/$(m).tflite build/$(m)-fp16.tflite build/$(m)-int8.tflite build/$(m)-int8.onnx)
	$(BIN)/yoloconv eval $^ $(DATA)/coco/images

bench: $(VENV)/installed-dev .envs/openvino-engine/installed
	$(BIN)/python -m compileall -q yoloconv benchmarks # as pip does when it installs
	$(BIN)/python -m benchmarks.run --data $(DATA) $(BENCH_ARGS)

bench-cluster: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.coordinator

train: $(VENV)/installed
	$(BIN)/python -m training.train

# The dev extra holds OpenCV at 4, for its Darknet reader. Users get the newest.
test-latest:
	python=$$(.ci/python $(NEWEST)) && "$$python" -m venv --clear .envs/latest
	.envs/latest/bin/python -m pip install --quiet --editable '.[dev]'
	.envs/latest/bin/python -m pip install --quiet --upgrade opencv-python-headless
	$(subst $(BIN),.envs/latest/bin,$(PYTEST))

test-lowest: .envs/uv/installed
	python=$$(.ci/python $(OLDEST)) && .envs/uv/bin/uv venv --quiet --seed --clear --python "$$python" .envs/lowest
	.envs/uv/bin/uv pip install --quiet --python .envs/lowest --resolution lowest-direct --editable '.[onnx,eval,heic,cluster]'
	.envs/uv/bin/uv pip install --quiet --python .envs/lowest --editable '.[dev]'
	$(subst $(BIN),.envs/lowest/bin,$(PYTEST))

constraints: .envs/packaging/installed
	.envs/packaging/bin/python -m checks.constraints $(foreach v,$(PYTHONS),"$$(.ci/python $(v))")

# The README's two commands for Windows.
WINDOWS_PYTHON ?= $(NEWEST)
check-windows:
	checks/wine.sh $(WINDOWS_PYTHON) make.py demo
	checks/wine.sh $(WINDOWS_PYTHON) make.py test

check-workflow: .envs/actionlint/installed
	PATH="$(CURDIR)/.envs/actionlint/bin:$$PATH" actionlint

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

check-micro: .envs/micro/installed $(VENV)/installed-dev $(call exports,$(CHECKED_MODELS),-raw-int8.tflite)
	@$(call agree,micro,micro,$(CHECKED_MODELS),-raw-int8.tflite)
	$(BIN)/python -m checks.micro_arena .envs/micro/bin/python $(DATA)/coco/calibration \
		$(foreach m,yolo-fastest-1.1 yolov3-tiny yolov4-tiny,$(call weights,$(m)))

check-old-tflite: .envs/old-tflite/installed $(CHECKED_MODELS:%=build/%.tflite)
	@$(call agree,old-tflite,tflite_runtime,$(CHECKED_MODELS),.tflite)

check-supervision: .envs/supervision/installed $(VENV)/installed
	$(BIN)/yoloconv detect weights/shapes.weights weights/samples -o build/labelled --format voc dataset
	.envs/supervision/bin/python -m checks.supervision_loads weights/samples build/labelled
	.envs/supervision/bin/python -m checks.supervision_tracks weights/shapes.weights weights/samples/scene-1.jpg build/tracked.png

check-mediapipe: .envs/mediapipe/installed build/yolov4-tiny-nms.tflite build/yolov4-tiny-nms-int8.tflite
	.envs/mediapipe/bin/python -m checks.mediapipe_dog $(DATA)/photos/dog.jpg $(filter %.tflite,$^)

CHROMIUM ?= $(shell command -v chromium)
REPORT := $(BIN)/yoloconv eval > /dev/null --report build/report
check-report: .envs/browser/installed $(VENV)/installed-dev
	$(REPORT)-1.html $(call weights,person-gray) $(DATA)/coco/images --labels $(PERSONS)
	$(REPORT)-6.html weights/shapes.weights weights/samples --min-recall 90 --min-map50 90,circle=95
	$(REPORT)-limits.html $(call weights,yolov4-tiny) $(DATA)/coco/images --size 256 --classes person,car,chair,cup \
		--baseline $(call weights,yolov4-tiny) --min-recall 40 --min-precision 50; test $$? = 1
	$(BIN)/yoloconv detect $(call weights,yolov4-tiny) $(DATA)/photos -o build/letterboxed --resize letterbox --overwrite
	$(BIN)/yoloconv compare $(call weights,yolov4-tiny) build/letterboxed --report build/report-compare.html; test $$? = 1
	$(REPORT)-80.html $(call weights,yolo-fastest-1.1-xl) $(DATA)/coco/images
	$(REPORT)-models.html $(foreach m,$(CHECKED_MODELS),$(call weights,$(m))) $(DATA)/coco/images; test $$? = 1 # by tiny's mask
	$(REPORT)-failed.html build/backup weights/samples --cfg weights/shapes.cfg --names build/backup/long.names; test $$? = 1
	.envs/browser/bin/python -m checks.report_page $(CHROMIUM) build/report-*.html

check-examples: $(VENV)/installed-dev $(patsubst %,.envs/%/installed,cpp web vela example-tools)
	CHROMIUM=$(CHROMIUM) PYTHONPATH=$(CURDIR)/.envs/example-tools/packages $(PYTEST) tests/commands/example/test_examples.py tests/commands/example/other_languages.py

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
check-tf1: .envs/tf1/installed $(VENV)/installed $(call exports,$(CHECKED_MODELS),.pb -nms.pb)
	@$(call agree,tf1,tf1,$(CHECKED_MODELS),.pb -nms.pb)
	$(BIN)/yoloconv optimize $(TF1_GRAPH) --set training=false -o build/tf1-optimized.pb
	.envs/tf1/bin/python -m checks.tf1_optimized $(TF1_GRAPH) build/tf1-optimized.pb

# make.py writes each of these again only if it had to install something.
$(VENV)/installed: always
	@$(PYTHON) make.py install --venv $(VENV)

$(VENV)/installed-dev: always
	@$(PYTHON) make.py install-dev --venv $(VENV)

# OpenVINO alone, without its telemetry package, to be put on the path.
.envs/openvino-engine/installed: $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(@D)/packages openvino
	touch $@

.envs/example-tools/installed: $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --target $(@D)/packages playwright pypdf
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --pre --target $(@D)/packages tflite-micro
	touch $@

.envs/actionlint/installed:
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge actionlint shellcheck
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
# This one runs yoloconv from the checkout.
PACKAGES_supervision := supervision trackers ai-edge-litert onnxruntime filelock flatbuffers h5py packaging protobuf threadpoolctl
PACKAGES_uv := uv
PACKAGES_packaging := packaging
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
# The oldest Python has wheels of the old clients too.
.envs/%/installed:
	python=$$(.ci/python $(OLDEST)) && "$$python" -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PACKAGES_$*)
	touch $@

EXPORT_NEEDS := $(VENV)/installed-dev $(shell find yoloconv -name '*.py')
# Darknet's recorded rows are for each cfg as it stands, although the images contradict the mask of yolov3-tiny's.
INT8 := --quantize int8 --calibration $(DATA)/coco/calibration --anchors default
# $(call export_rule,ending,options). make 3.81 takes the first rule that fits a name, so the longer endings come first.
define export_rule
build/%$(1): $(EXPORT_NEEDS)
	$(BIN)/yoloconv convert $$(call model,$$*) -o $$@ $(2) > /dev/null
endef
$(eval $(call export_rule,-nms-int8.tflite,--outputs nms $(INT8)))
$(eval $(call export_rule,-raw-int8.tflite,--outputs raw $(INT8)))
$(foreach s,.tflite .onnx,$(eval $(call export_rule,-int8$(s),$(INT8))))
$(foreach t,opencv opencv-model yolov5 yolov8,$(eval $(call export_rule,-$(t).onnx,--for $(t))))
$(foreach s,.pb .onnx,$(eval $(call export_rule,-nms$(s),--outputs nms --input-type float32)))
$(eval $(call export_rule,-nms.tflite,--outputs nms))
$(eval $(call export_rule,-fp16.tflite,--quantize fp16))
$(foreach s,.pb .tflite .onnx,$(eval $(call export_rule,$(s))))
