# make demo      a small synthetic example, from pictures to drawn boxes
# make test      the tests; make accuracy adds whole runs on real photos; make lint runs ruff and mypy
# make test-slow installs and kills; make test-slurm needs root, slurm-wlm and munge
# make voc2007   the VOC2007 experiment, from VOC_DIR or from the official archives
# make bench     time every command on VOC2007's pictures; CASES picks some of the cases in docs/speed.md
# make domains   tags, a few boxes and all boxes on the small data sets in SETS_DIR
# experiments/ adds make bmvc and make supervised

PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
WSOD := $(BIN)/wsod
INSTALLED := $(VENV)/installed

.PHONY: install demo test test-slow test-slurm accuracy lint voc2007 domains bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m demo.pictures runs/demo/data
	$(WSOD) run runs/demo/data/ImageSets/Main/train.txt --test runs/demo/data/ImageSets/Main/test.txt -o runs/demo
	$(WSOD) detect runs/demo/model.h5 runs/demo/test-features.h5 --draw runs/demo/drawn

test: $(INSTALLED)
	$(BIN)/pytest

test-slow test-slurm: test-%: $(INSTALLED)
	$(BIN)/pytest -m $*

accuracy: $(INSTALLED)
	$(BIN)/pytest -m accuracy

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# VOC2007. Every stage compares digests and returns at once when its output is current, so `wsod run`
# decides what to redo: it sees changed pictures, tags and settings, which file times do not show.
PRESET ?= default
OUT ?= runs/voc2007-$(PRESET)
RUN_FLAGS ?=
VOC_URL ?= http://host.robots.ox.ac.uk/pascal/VOC/voc2007
SPLITS = $(or $(VOC_DIR),data/VOCdevkit/VOC2007)/ImageSets/Main

voc2007: $(INSTALLED) $(if $(VOC_DIR),,data/VOCtrainval.unpacked data/VOCtest.unpacked)
	$(WSOD) run "$(SPLITS)/trainval.txt" --test "$(SPLITS)/test.txt" -o "$(OUT)" --preset $(PRESET) $(RUN_FLAGS)
	$(WSOD) eval "$(OUT)/test-detections.h5" --truth "$(SPLITS)/test.txt" --json "$(OUT)/test.json"

domains: $(INSTALLED)
	$(BIN)/python -m benchmarks.domains "$(or $(SETS_DIR),data/sets)" runs/domains $(DOMAINS_FLAGS)

bench: $(INSTALLED) $(if $(VOC_DIR),,data/VOCtrainval.unpacked data/VOCtest.unpacked)
	$(BIN)/python -m benchmarks.interfaces "$(SPLITS)" $(CASES)

data/VOC%.unpacked:
	curl --fail --location --continue-at - --output data/VOC$*.tar.part $(VOC_URL)/VOC$*_06-Nov-2007.tar
	tar -xf data/VOC$*.tar.part -C data
	rm data/VOC$*.tar.part
	touch $@

-include experiments/*.mk
