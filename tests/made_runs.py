"""The folder of a finished run, made without any network."""

import json

import h5py
import numpy as np
from samples import detections_file

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, write_model
from wsod.artifacts.records import read_records, write_records
from wsod.boxes import as_boxes
from wsod.datasets import read_dataset
from wsod.stages.summary import make_summary


def made_run(folder, data, found, thresholds=None, candidates=(), model="first", **options):
    """`found` and `options` are as for `detections_file`. Every picture gets the same `candidates`."""
    path = detections_file(folder / "detections.h5", data, found, **options)
    records = read_records(path, "detections")
    groups = {"thresholds": {"classes": np.array(thresholds or [0.5] * len(records.header.classes))}}
    write_model(
        stored := StoredModel(folder / "model.h5", Header("model", {}, {}, model, records.header.classes), 0.5, groups)
    )
    with h5py.File(path, "r+") as file:
        file.attrs["inputs"] = json.dumps({"model": stored.digest})
        file.attrs["settings"] = json.dumps(records.header.settings | {"thresholds": stored.thresholds.tolist()})
    if len(candidates):
        write_records(
            folder / "masks.h5", Header("masks", {}), records.catalogue, lambda _: {"boxes": as_boxes(candidates)}
        )
    make_summary(folder, read_dataset(data))
    return folder
