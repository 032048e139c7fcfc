# make supervised   weak, mixed and fully supervised detectors on VOC2007, side by side

# How many pictures of each class get their boxes in the mixed row.
BOXED ?= 10

supervised.data = "$(SPLITS)/trainval.txt"
supervised.refine = $(WSOD) refine "$(OUT)/linear.h5" "$(OUT)/features.h5" --labels $(supervised.data)
supervised.prior = $(if $(filter --no-box-prior,$(RUN_FLAGS)),,--prior "$(OUT)/prior.h5")

.PHONY: supervised
supervised: voc2007
	$(WSOD) train "$(OUT)/features.h5" --labels $(supervised.data) --method structured --no-class-maps -o "$(OUT)/structured.h5"
	$(BIN)/python -m experiments.some_boxes $(supervised.data) $(BOXED) "$(OUT)/some-boxes.csv"
	$(supervised.refine) --masks "$(OUT)/masks.h5" $(supervised.prior) --boxes "$(OUT)/some-boxes.csv" \
		--images "$(SPLITS)/../../JPEGImages" -o "$(OUT)/mixed.h5"
	$(supervised.refine) --boxes $(supervised.data) -o "$(OUT)/all-boxes.h5"
	$(BIN)/python -m experiments.side_by_side "$(OUT)" "$(SPLITS)/test.txt" linear structured model mixed all-boxes
