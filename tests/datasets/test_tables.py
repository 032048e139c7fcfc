"""Every column and value of a table is used rightly, named as ignored, or refused."""

import json

import openpyxl
import pytest
from reading import BOXES, CAT, DOG, TAGS, boxes, put, read, said, tags
from samples import write

from wsod.errors import UserError


@pytest.fixture
def table(tmp_path):
    """Write rows, parted by ` / `, beside a.jpg, b.jpg, c.jpg and d.jpg."""
    put(tmp_path, [*BOXES, "d.jpg"])
    return lambda text, name="t.csv": write(tmp_path / name, text.replace(" / ", "\n"))


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("ImageID,Source,LabelName,Confidence / a,v,cat,1 / b,v,cat,0 / b,v,dog,1 / c,v,dog,0", "ignored: 'Source'"),
        ("filename, Unlabeled, cat, dog / a.jpg, 0, 1, 0 / b.jpg, 0, 0, 1 / c.jpg, 1, 0, 0", "'Unlabeled' is no class"),
        ("Image Index,Finding Labels / a.jpg,cat / b.jpg,dog / c.jpg,No Finding", "'No Finding' is no class"),
        ("image,label1,label2 / a,cat,nan / b,dog,None / c,none,", "'None', 'nan', 'none' is no class"),
        ("image,label,class_name / a,0,cat / b,1,dog / c,,", "ignored: 'label'"),
        ("image,label_id,label,predicted_label / a,7,cat,dog / b,8,dog,dog / c,,,cat", "'label_id', 'predicted_label'"),
        ("image,label,folder,notes / a,cat,cat,dark / b,dog,dog, / c,,,", "ignored: 'folder', 'notes'"),
        ("image,width,fold,cat,dog,age / a,64,0,x,,3.5 / b,64,1,,x,7 / c,64,1,,,2", "'width', 'fold', 'age'"),
        ("image,cat,dog,is_valid / a,1,0,False / b,0,1,False / c,0,0,False / d,1,1,True", "t.csv:val"),
        ("image,label,split / a,cat,train / b,dog,Train / c,,train / d,cat,test", "t.csv:test"),
        ("image,label,Usage / a,cat,Training / b,dog,Training / c,,Training / gone,cat,PublicTest", "PublicTest"),
        ("image,label,set / a,cat, / b,dog, / c,, / d,cat,test", "t.csv:test"),
        ("image,label, / a,cat,! / b,dog, / c,,", "ignored: number 3"),
    ],
)
def test_tables_that_say_more_than_tags(table, text, remark):
    dataset = read(table(text))
    assert (tags(dataset), dataset.tags().classes) == (TAGS, ["cat", "dog"]) and remark in said(dataset)


@pytest.mark.parametrize(
    "text",
    [
        "image,label,second label / a,cat, / b,dog, / d,cat,dog",
        "image,primary_label,secondary_labels / a,cat,[] / b,dog,[] / d,cat,['dog']",
        "image,labels / a,cat / b,dog / d,cat dog",
        "image,tags / a,['cat'] / b,['dog'] / d,['cat' 'dog']",
        """image,tags / a,{cat} / b,"('dog',)" / d,"{'cat', 'dog'}\"""",
        'image,tags / a,cat / b,"[""d\\u006fg""]" / d,"[""cat"", ""dog""]"',
    ],
)
def test_two_tags_for_one_image(table, text):
    assert tags(read(table(text))) == {"a.jpg": ["cat"], "b.jpg": ["dog"], "d.jpg": ["cat", "dog"]}


def test_spaces_part_tags_only_where_the_table_shows_it(table):
    assert read(table("image,label / a,hot dog / b,dog")).tags().classes == ["dog", "hot dog"]
    dataset = read(table("image,label / a,car;park / b,car park"))
    assert tags(dataset)["b.jpg"] == ["car park"] and "may be several tags" in dataset.problems[0]
    dataset = read(table("image,tags / a,haze wood / b,haze road / c,road wood / d,haze road wood"))
    assert dataset.tags().classes == ["haze", "road", "wood"]


def test_columns_of_0_and_1_are_classes_whatever_their_name(table):
    assert tags(read(table("image,cat,tag,box / a,1,0,0 / b,0,1,1"))) == {"a.jpg": ["cat"], "b.jpg": ["box", "tag"]}
    found = read(table("id,label / a,1 / b,0")).tags()
    assert (found.classes, found.labels.tolist()) == (["label"], [[1], [-1]])
    assert read(table("id,label / a,1 / b,0 / c,2")).tags().classes == ["0", "1", "2"]
    assert boxes(read(table("id,x,y,width,height,Target / a,8,6,24,24,1 / c,,,,,0"))) == {
        "a.jpg": [("Target", CAT)],
        "c.jpg": [],
    }


def test_words_for_not_known_and_doubtful_words(table):
    dataset = read(table("image,label / a,cat / b,unlabeled / c,#N/A / d,no_cat"))
    assert tags(dataset) == {"a.jpg": ["cat"], "b.jpg": None, "c.jpg": None, "d.jpg": ["no_cat"]}
    assert "'no_cat' is read as a class" in said(dataset)


def test_a_split_is_named_after_a_colon(table):
    path = table("image,label,split / a,cat,train / b,dog,validation / c,,test")
    assert [read(f"{path}:{split}").paths for split in ("val", "test", "all")] == [["b.jpg"], ["c.jpg"], [*TAGS]]
    with pytest.raises(UserError, match="has no splits"):
        read(f"{table('image,label / a,cat')}:test")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,label / a,"{""kind"": ""cat""}"', "line 2: the cell .* holds JSON"),
        ("image,label / a,\"[{'name': 'cat'}]\"", "holds JSON"),
        ("image,label / a," + "[" * 3000 + "]" * 3000, "nested lists"),
        ("image,label / a," + "[" * 3000, "nested lists"),
        ("image,label,also / a,cat,dog / b,dog,", "column 'also' holds names of classes"),
        ("image,label,confidence / a,cat,0.2", "line 2: its confidence of 0.2"),
        ("image,label,split / a,cat,0 / b,dog,1", r"no split `train`.\nPass one of .*t.csv:0, .*t.csv:1"),
        ("image,label,split / a,cat,train / a,dog,test", "line 3: 'a' is in two splits"),
        ("image,cat,dog / a,1,0 / b,2,1", "line 3: column 'cat' holds '2'"),
        ('image_id,width,height,bbox,source / a,64,48,"[8, 6, 24, 24]",site', "no class column"),
        ('image,label,bbox / a,cat,"[30, 20, 50, 40]" / b,dog,"[36, 12, 60, 42]"', "far corner.\nName the columns"),
        ("image,label,x,y,w,h / a,cat,50,30,24,24 / b,dog,48,27,24,30", "were the centre"),
        ('image,label,bbox / a,cat,"[1, 2, 3]"', "not four numbers"),
    ],
    ids=range(13),
)
def test_ambiguous_tables_are_refused(table, text, message):
    with pytest.raises(UserError, match=message):
        read(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "image,label,x,y,w,h / a,cat,8,6,24,24 / b,dog,36,12,24,30 / c",
        "image,label,left,top,width,height / a,cat,8,6,24,24 / b,dog,36,12,24,30 / c,,0,0,0,0",
        "image,label,x_center,y_center,w,h,width,height / a,cat,20,18,24,24,64,48 / b,dog,48,27,24,30 / c,,nan,NA",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height / "
        "cat,8,6,24,24,a.jpg,64,48 / dog,36,12,24,30,b.jpg,64,48 / ,,,,,c.jpg",
        'image,label,width,height,bbox / a,cat,64,48,"[8.0, 6.0, 24.0, 24.0]" / b,dog,64,48,36 12 24 30 / c,,,,[]',
        'image,label,xyxy / a,cat,"(8, 6, 32, 30)" / b,dog,"36,12,60,42" / c',
        "image_id,class_name,class_id,x_min,y_min,x_max,y_max / a,cat,0,8,6,32,30 / b,dog,1,36,12,60,42 / "
        "c,No finding,2,0,0,1,1",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax / a,cat,1,.125,.5,.125,.625 / b,dog,1,.5625,.9375,.25,.875 / "
        "c,cat,0,,,,",
    ],
)
def test_every_form_of_box_columns(table, text):
    assert boxes(read(table(text))) == BOXES


def test_a_tag_with_no_box_leaves_the_other_boxes(table):
    dataset = read(table("image,class,x0,y0,x1,y1 / a,cat / a,cat,8,6,32,30 / a,dog / b,dog"))
    assert boxes(dataset) == {"a.jpg": [("cat", CAT)], "b.jpg": None}
    assert tags(dataset)["a.jpg"] == ["cat", "dog"] and dataset.objects(["cat", "dog"])[0].unboxed == (1,)


def test_json_lines_and_lists_of_records(table):
    records = [{"file_name": name, "labels": found} for name, found in TAGS.items()]
    assert tags(read(table("\n".join(map(json.dumps, records)), "metadata.jsonl"))) == TAGS
    assert tags(read(table(json.dumps(records), "tags.json"))) == TAGS
    objects = {"id": [1, 2], "bbox": [[8, 6, 24, 24], [36, 12, 24, 30]], "category": [0, 1]}
    records = [{"file_name": "a.jpg", "objects": objects}, {"file_name": "c.jpg", "objects": {"bbox": []}}]
    found = boxes(read(table("\n".join(map(json.dumps, records)), "metadata.jsonl")))
    assert found == {"a.jpg": [("0", CAT), ("1", DOG)], "c.jpg": []}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_with_a_title_numbers_merged_cells_and_errors(tmp_path):
    path = put(tmp_path, ["1.jpg", "2.jpg", "3.jpg", "4.jpg"]) / "tags.xlsx"
    book = workbook(path, Tags=[["My pets"], [], ["id", "label"], [1, "cat"], [2], [3], [4, "#N/A"]])
    book["Tags"].merge_cells("B4:B5")
    book.save(path)
    assert tags(read(path)) == {"1.jpg": ["cat"], "2.jpg": ["cat"], "3.jpg": [], "4.jpg": None}
    book["Tags"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(UserError, match="over 20,000,000 cells"):
        read(path)


def test_one_of_several_sheets_is_named_after_a_colon(tmp_path):
    path = put(tmp_path) / "tags.xlsx"
    workbook(path, May=[["image", "cat"], ["a", True]], June=[["image", "cat"], ["b", False]])
    with pytest.raises(UserError, match=r"Pass one of .*xlsx:May, .*xlsx:June"):
        read(path)
    assert tags(read(f"{path}:June")) == {"b.jpg": []}
