"""Tell which form DATA has, and call its reader."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers import label_studio
from wsod.datasets.readers.class_folders import read_class_folders
from wsod.datasets.readers.coco import read_coco
from wsod.datasets.readers.createml import is_createml, read_createml
from wsod.datasets.readers.cvat import read_cvat
from wsod.datasets.readers.folders import is_image, list_files
from wsod.datasets.readers.labelme import is_labelme
from wsod.datasets.readers.markup import read_xml
from wsod.datasets.readers.sheets import WORKBOOKS, read_workbook, table_of_records
from wsod.datasets.readers.sidecars import read_sidecars
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.table import WANTED_HEADER, is_header, read_table
from wsod.datasets.readers.text import MAX_TEXT_BYTES, Table, read_json, read_json_lines, read_rows
from wsod.datasets.readers.voc import read_voc, voc_root
from wsod.datasets.readers.yolo import read_yolo
from wsod.datasets.readers.yolo_labels import CLASS_LISTS
from wsod.errors import UserError, some_of

FORMS = (
    "a folder of pictures, a table (.csv, .tsv, .xlsx, .jsonl), a COCO, Label Studio or CreateML .json, a CVAT .xml, "
    "a YOLO data.yaml or a VOC split file (ImageSets/Main/*.txt)"
)
YOLO_SETTINGS = ("data.yaml", "data.yml", "dataset.yaml")


def read_any_form(source: Source) -> Dataset:
    """What the form's reader finds, before the rules on boxes and class names that all forms share."""
    path, suffix = source.path, source.path.suffix.lower()
    if not path.exists():
        raise UserError(f"{source.given} does not exist.\nPass {FORMS}.")
    if path.is_dir():
        return _read_folder(source)
    if path.name in CLASS_LISTS:
        return _read_folder(replace(source, path=path.parent))
    if is_image(path):
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100
        source.refuse_split()
        return Dataset(folder, folder, [Entry(path.name, stem(path.name))])
    if suffix in (".yaml", ".yml"):
        return read_yolo(source)
    if suffix == ".json":
        return _read_json(source, read_json(path))
    if suffix == ".xml":
        return _read_xml(source)
    if suffix == ".txt" and (base := voc_root(path)):
        source.refuse_split()
        return read_voc(path, base, source.images)
    if suffix in (".csv", ".tsv", ".txt"):
        return _read_table(source, read_rows(path, is_header, WANTED_HEADER))
    if suffix in (".jsonl", ".ndjson"):
        return _read_table(source, table_of_records(read_json_lines(path), path))
    if suffix in WORKBOOKS:
        return _read_table(*read_workbook(source, is_header, WANTED_HEADER))
    raise UserError(f"{path} is not a form of data that wsod reads.\nPass {FORMS}.")


def _read_folder(source: Source) -> Dataset:
    folder = source.path
    if (folder / "Annotations").is_dir() and (lists := sorted(map(str, folder.glob("ImageSets/Main/[!.]*.txt")))):
        whole_splits = [name for name in lists if "_" not in Path(name).name] or lists
        raise UserError(f"{folder} is a VOC folder.\nPass one of its split files: {some_of(whole_splits, 4)}.")
    if settings := [folder / name for name in YOLO_SETTINGS if (folder / name).is_file()]:
        raise UserError(f"{folder} is a YOLO folder.\nPass {settings[0]}.")
    files = list_files(folder)
    return read_sidecars(source, files) or read_class_folders(source, files)


def _read_json(source: Source, content: Any) -> Dataset:
    if isinstance(content, dict) and "images" in content:
        source.refuse_split()
        return read_coco(source, content)
    if label_studio.is_tasks(content):
        return label_studio.read_tasks(source, content)
    if is_createml(content):
        source.refuse_split()
        return read_createml(source, content)
    if is_labelme(content):
        raise _one_image_only(source.path)
    if isinstance(content, list) and content and isinstance(content[0], dict):
        if {"score", "category_id"} <= content[0].keys():
            raise UserError(f"{source.path} holds COCO results, not a data set.\nPass a COCO file that lists images.")
        return _read_table(source, table_of_records(list(enumerate(content, 1)), source.path))
    raise UserError(
        f"{source.path} is no COCO data set, Label Studio export, CreateML file or list of records.\n"
        'Pass one of those, or a table with the columns "image" and "label".'
    )


def _read_xml(source: Source) -> Dataset:
    root = read_xml(source.path, MAX_TEXT_BYTES)
    if root.tag == "annotation":
        raise _one_image_only(source.path)
    if root.tag != "annotations":
        raise UserError(f"{source.path} is neither CVAT's nor VOC's XML: its root is <{root.tag}>.\nPass {FORMS}.")
    return read_cvat(source, root)


def _read_table(source: Source, table: Table) -> Dataset:
    return label_studio.read_rows(source, table) if label_studio.is_export(table) else read_table(source, table)


def _one_image_only(path: Path) -> UserError:
    return UserError(f"{path} annotates a single picture.\nPass the folder that holds such files and their pictures.")
