# make bmvc      the tables of the BMVC 2014 paper, as text, Markdown and CSV; docs/paper.md lists the variables

TRAIN_DATA ?= $(SPLITS)/trainval.txt
TEST_DATA ?= $(SPLITS)/test.txt
BACKBONE ?=
POOLING ?= map
LAYER ?=
DEVICE ?= auto
SYMMETRY ?=
EXCLUSION ?=
PROPOSAL_FLAGS ?=
FEATURE_FLAGS ?=
SOFT_FLAGS ?=
LSVM_FLAGS ?=
SVM_FLAGS ?=
BMVC_OUT ?= $(if $(filter command line,$(origin OUT)),$(OUT),runs/bmvc)
# Features files that exist already; the first needs mirror images.
TRAIN_FEATURES ?= $(BMVC_OUT)/train-features.h5
TEST_FEATURES ?= $(BMVC_OUT)/test-features.h5

# The flags of each step.
bmvc.train-proposals = "$(TRAIN_DATA)" $(PROPOSAL_FLAGS)
bmvc.test-proposals = "$(TEST_DATA)" $(PROPOSAL_FLAGS)
bmvc.network = --pooling $(POOLING) $(if $(BACKBONE),--backbone "$(BACKBONE)") $(LAYER:%=--layer %) $(FEATURE_FLAGS)
bmvc.train-features = "$(TRAIN_DATA)" $(bmvc.network) --flip
bmvc.test-features = "$(TEST_DATA)" $(bmvc.network)
bmvc.inputs = "$(TRAIN_FEATURES)" --labels "$(TRAIN_DATA)" --no-class-maps
bmvc.svm = $(bmvc.inputs) --method whole-image $(SVM_FLAGS)
bmvc.lsvm = $(bmvc.inputs) --method latent $(LSVM_FLAGS)
bmvc.slsvm = $(bmvc.inputs) $(SOFT_FLAGS) --no-flip --symmetry 0 --exclusion 0
bmvc.flip = $(bmvc.inputs) $(SOFT_FLAGS) --flip --symmetry 0 --exclusion 0
bmvc.symmetry = $(bmvc.inputs) $(SOFT_FLAGS) --flip $(SYMMETRY:%=--symmetry %) --exclusion 0
bmvc.exclusion = $(bmvc.inputs) $(SOFT_FLAGS) --flip $(SYMMETRY:%=--symmetry %) $(EXCLUSION:%=--exclusion %)
bmvc.test = "$(TEST_FEATURES)" "$(TEST_DATA)"

bmvc.columns := svm lsvm slsvm flip symmetry exclusion
bmvc.scores := $(bmvc.columns:%=$(BMVC_OUT)/%.json)
bmvc.archives := $(if $(filter data/VOCdevkit/%,$(TRAIN_DATA) $(TEST_DATA)),data/VOCtrainval.unpacked data/VOCtest.unpacked)
# A path as a prerequisite, with its spaces kept.
bmvc.file = $(subst $() ,\ ,$(1))
# Each step depends on an empty file named after its flags, so changing a variable redoes just what it affects.
bmvc.stamp = $(BMVC_OUT)/flags/$(1).$(firstword $(shell printf %s '$(subst ','\'',$(bmvc.$(1)))' | cksum))

ifneq ($(filter bmvc,$(MAKECMDGOALS)),)
ifneq ($(words $(BMVC_OUT)),1)
$(error Make cannot build in "$(BMVC_OUT)". Choose a folder with no space in its path)
endif

.PHONY: bmvc
.SECONDEXPANSION:

bmvc: $(bmvc.scores)
	@$(BIN)/python -m experiments.bmvc_tables $(BMVC_OUT)

$(BMVC_OUT)/flags/%:
	@mkdir -p $(@D) && rm -f $(basename $@).* && touch $@

ifneq ($(bmvc.archives),)
$(TRAIN_DATA) $(TEST_DATA): | $(bmvc.archives)
endif

$(BMVC_OUT)/train-proposals.h5: $(call bmvc.file,$(TRAIN_DATA))
$(BMVC_OUT)/test-proposals.h5: $(call bmvc.file,$(TEST_DATA))
$(BMVC_OUT)/train-proposals.h5 $(BMVC_OUT)/test-proposals.h5: $(BMVC_OUT)/%.h5: $$(call bmvc.stamp,$$*) | $(INSTALLED)
	$(WSOD) proposals $(bmvc.$*) -o $@

$(BMVC_OUT)/train-features.h5 $(BMVC_OUT)/test-features.h5: \
		$(BMVC_OUT)/%-features.h5: $(BMVC_OUT)/%-proposals.h5 $$(call bmvc.stamp,$$*-features)
	$(WSOD) features $(bmvc.$*-features) --proposals $< --device $(DEVICE) -o $@

$(bmvc.scores:.json=.h5): $(BMVC_OUT)/%.h5: \
		$(call bmvc.file,$(TRAIN_FEATURES)) $(call bmvc.file,$(TRAIN_DATA)) $$(call bmvc.stamp,$$*) | $(INSTALLED)
	$(WSOD) train $(bmvc.$*) --device $(DEVICE) -o $@

$(bmvc.scores:.json=-detections.h5): \
		%-detections.h5: %.h5 $(call bmvc.file,$(TEST_FEATURES)) $(call bmvc.stamp,test)
	$(WSOD) detect $< "$(TEST_FEATURES)" -o $@

$(bmvc.scores): %.json: %-detections.h5 $(call bmvc.file,$(TEST_DATA))
	$(WSOD) eval $< --truth "$(TEST_DATA)" --json - > $@.tmp && mv $@.tmp $@
endif
