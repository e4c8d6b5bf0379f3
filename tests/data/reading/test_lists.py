"""Lists of paths and labels, as people and their tools write them."""

import json
import logging
from pathlib import Path

import pandas as pd
import pytest

import lnoise
from tests.data.reading.helpers import (
    BEARS,
    HELD,
    KINDS,
    LABELS,
    TRAINED,
    opened,
    read,
    set_aside,
    write_bears,
    write_list,
)
from tests.helpers import refusal, write_photo

NUMBERED = {stem: str(KINDS.index(kind)) for stem, kind in LABELS.items()}


@pytest.fixture(autouse=True)
def _images():
    write_bears()


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("image_id,label", "images/{stem}.jpg,{kind}"),
        ("id,breed", "images/{stem},{kind}"),
        ("id,breed", "{stem},{kind}"),
        ("My bears, 2026\n\nid;breed", "{stem};{kind}"),
        (",breed,Bild", "{row},{kind},{stem}.JPG"),
        ("filename, black, grizzly, teddy", "images/{stem}.jpg, {hot}"),
        ("image,black,grizzly,teddy,weight", "{stem},{hot},1.{row}"),
        ("", "images/{stem}.jpg {kind}"),
        ("# name and kind", "{stem}   {kind}"),
        ("", "{kind}\timages/{stem}.jpg"),
        ("", "{row} images/{stem}.jpg {kind}"),
        ("file name|kind_number|kind|taken", "{stem}.jpg|{number}|{kind}|2026-01-0{number}"),
        ("Width,ClassName,Path", "{number},{kind},images\\{stem}.jpg"),
        ("path,label", "C:\\Users\\ann\\bears\\{stem}.jpg,{kind}"),
        ("path,label", "/kaggle/input/bears/images/{stem}.jpg,\"['{kind}']\""),
        ("url,label", "https://example.org/a%20b/{stem}.jpg?w=9,{kind}"),
        ("annotation_id,annotator,bear,id,image", "{row},{held},{kind},{row},/data/upload/3/0a1b2c3d-{stem}.jpg"),
        ("annotation_id,choice,image", "{row},{kind},/data/local-files/?d=old%20disk/images/{stem}.jpg"),
    ],
)
def test_a_list_is_read_as_it_is(header, line):
    assert read(write_list(header, line)) == {"train": LABELS}


def test_numbers_as_labels():
    assert read(write_list("", "images/{stem}.jpg {number}")) == {"train": NUMBERED}
    assert read(write_list("path,label", "images/{stem}.jpg,{number}.0")) == {"train": NUMBERED}


def test_spaces_in_the_paths_and_labels_of_a_list_with_spaces():
    Path("images").rename("my bears")
    listed = write_list("", lambda stem, kind, _: f"my bears/{stem}.jpg {kind.replace('teddy', 'toy bear')}")
    assert read(listed) == {"train": {stem: kind.replace("teddy", "toy bear") for stem, kind in LABELS.items()}}


def test_a_list_of_paths_alone_has_its_labels_and_splits_in_them():
    write_bears(lambda stem, kind, is_held: f"set/{'test' if is_held else 'train'}/{kind}/{stem}.jpg")
    assert read(write_list("", "set/{split}/{kind}/{stem}")) == {"train": TRAINED, "test": HELD}


def test_numbered_files_are_not_taken_for_the_labels_or_row_numbers():
    for number in range(19):
        write_photo(f"numbered/{number:04}.jpg", seed=number)
    Path("numbered/list.csv").write_text(",id,digit\n" + "".join(f"{n},{18 - n},{n % 3}\n" for n in range(18)))
    assert read("numbered/list.csv") == {"train": {f"{18 - n:04}": str(n % 3) for n in range(18)}}
    Path("numbered/list.csv").write_text(",Bild\n" + "".join(f"{n},old/{n % 9}.jpg\n" for n in range(30)))
    with pytest.raises(lnoise.InputError, match="no column of labels"):
        read("numbered/list.csv")


@pytest.mark.parametrize(
    ("column", "trained", "held", "split"),
    [
        ("is_valid", "False", "True", "val"),
        ("is_training_image", "1", "0", "test"),
        ("holdOut", "no", "yes", "test"),
        ("set", "train", "test", "test"),
        ("Teil", "TRAIN", "Dev", "val"),
        ("Usage", "Training", "PublicTest", "test"),
        ("split", "", "validation", "val"),
        ("is_test", "N", "Y", "test"),
        ("in validation set", "", "x", "val"),
    ],
)
@pytest.mark.parametrize("labels", ["label", "breed", "black,grizzly,teddy"])
def test_a_column_that_marks_splits_is_honoured(column, trained, held, split, labels):
    def line(stem, kind, is_held):
        cells = ",".join(str(int(kind == other)) for other in KINDS) if "," in labels else kind
        return f"images/{stem}.jpg,{held if is_held else trained},{cells}"

    assert read(write_list(f"path,{column},{labels}", line)) == {"train": TRAINED, split: HELD}


@pytest.mark.parametrize(
    ("header", "line", "message", "option", "expected"),
    [
        ("path,a,b", "{stem},{kind},x{held}", "is the label, of `a`, `b`", {"label_column": "A"}, {"train": LABELS}),
        ("", "{stem},x{held},{kind}", "`label_column`", {"label_column": 3}, {"train": LABELS}),
        (
            "path,label,partition",
            "{stem},{kind},{held:d}",
            "line 2 of list.csv has the partition '0'",
            {"splits": {0: "train", 1: "val"}},
            {"train": TRAINED, "val": HELD},
        ),
        (
            "path,label,split",
            "{stem},{kind},fold{number}",
            "`split_column`",
            {"split_column": "none"},
            {"train": LABELS},
        ),
        ("a,b,label", "{stem},t{number}{held},{kind}", None, {"path_column": "a"}, {"train": LABELS}),
    ],
)
def test_an_ambiguous_list_names_the_option_that_settles_it(header, line, message, option, expected):
    write_list(header, line)
    if message:
        with pytest.raises(lnoise.InputError, match=message):
            read("list.csv")
    assert read("list.csv", **option) == expected


def test_two_columns_of_files_are_ambiguous():
    write_bears("masks/{stem}_mask.png")
    with pytest.raises(lnoise.InputError, match=r"columns a, b .*`path_column`"):
        read(write_list("a,b,label", "{stem},{stem}_mask,{kind}"))


@pytest.mark.parametrize("gap", ["", "NA", "#N/A", "-1", "-1.0", "nan", "NULL", "None", "[]"])
def test_a_missing_label_is_set_aside_and_counted(gap):
    write_list("path,label,n", lambda stem, kind, _: f"images/{stem}.jpg,{gap if stem in ('b0', 't1') else kind},1")
    with pytest.warns(UserWarning, match="16 images of 3 classes .* Set aside: 2 images with no label"):
        assert read("list.csv") == {"train": {stem: kind for stem, kind in LABELS.items() if stem not in ("b0", "t1")}}


@pytest.mark.parametrize(
    ("names", "options"),
    [(["None", "mild", "bad"], {}), (["-1", "1", "1"], {}), (["-1", "0", "NA"], {"missing_labels": []})],
)
def test_such_a_word_may_be_a_class(names, options):
    write_list("path,label", lambda stem, kind, _: f"images/{stem}.jpg,{names[KINDS.index(kind)]}")
    assert opened("list.csv", **options).classes == sorted(set(names))


@pytest.mark.parametrize(
    "cell", ["black|teddy", "black; brown", '"black,teddy"', "black teddy", "\"['black', 'teddy']\""]
)
def test_several_labels_are_refused_by_line(cell):
    write_list("path,label\n", lambda stem, kind, _: f"images/{stem}.jpg,{cell if stem == 'b2' else kind}")
    with pytest.raises(lnoise.InputError, match=r"line 5 of list\.csv has several labels"):
        read("list.csv")
    assert opened("list.csv", combined_labels=True).num_classes == 4


def test_several_marks_are_refused_and_none_is_no_label():
    text = Path(write_list("file,black,grizzly,teddy,Unlabeled", "{stem},{hot}, 0")).read_text()
    Path("list.csv").write_text(text.replace("b1,1, 0, 0, 0", "b1,0,0,0,1").replace("b2,1", "b2,0"))
    assert set_aside("list.csv").startswith("2 images with no label")
    Path("list.csv").write_text(text.replace("b1,1, 0", "b1,1, 1"))
    with pytest.raises(lnoise.InputError, match=r"line 3 of list\.csv has several labels: black, grizzly"):
        read("list.csv")


@pytest.mark.parametrize(
    ("names", "encoding", "options"),
    [
        ("猫猫狗", "utf-8", {}),
        ("éèà", "utf-8", {}),
        ("éèà", "cp1252", {}),
        ("猫猫狗", "utf-16", {}),
        ("猫猫犬", "shift_jis", {"encoding": "shift-jis"}),
    ],
)
def test_text_is_decoded_as_it_was_written(names, encoding, options):
    file = Path(write_list("path,label", lambda stem, kind, _: f"images/{stem}.jpg,{names[KINDS.index(kind)]}"))
    file.write_bytes(file.read_text("utf-8").encode(encoding))
    assert opened(file, **options).classes == sorted(set(names))


@pytest.mark.parametrize("line", ["/home/ann/{kind}/{number}.jpg,{kind}", "{number}.jpg,{kind}"])
def test_a_missing_file_is_never_made_up_for_by_another_of_its_name(line):
    write_bears(lambda stem, kind, _: f"root/all/{kind}/{stem[1]}.jpg")
    for gone in ("black/3", "grizzly/3"):
        Path(f"root/all/{gone}.jpg").unlink()
    write_list("path,label", lambda stem, kind, _: line.format(kind=kind, number=stem[1]))
    split = opened("list.csv", root="root").train_set
    assert [path.split("/")[1] for path in split.paths()] == [split.classes[n] for n in split.labels[split.index]]
    assert [row["index"] for row in split.unreadable()] == [3, 9]


def test_of_two_files_of_one_name_the_list_says_which_or_it_is_asked():
    for folder in ("train_images", "test_images"):
        write_bears(f"both/{folder}/{{stem}}.jpg")
    paths = opened(write_list("id,label", "{stem},{kind}", "both/train.csv")).train_set.paths()
    assert {path.partition("/")[0] for path in paths} == {"train_images"}
    write_bears("copy/{stem}.jpg")
    Path("both").rename(".both")
    with pytest.raises(lnoise.InputError, match=r"b0 could be copy/b0\.jpg or images/b0\.jpg.*`root`"):
        read(write_list("id,label", "{stem},{kind}"))
    assert read("list.csv", root="copy") == {"train": LABELS}


def test_a_test_list_is_never_given_training_images():
    write_bears("root/train/{kind}/{stem}.jpg")
    with pytest.raises(lnoise.InputError, match="no file of"):
        read(write_list("path,label", "/old/test/{kind}/{stem}.jpg,{kind}"), root="root")


def test_a_few_paths_in_another_spelling_are_found_where_they_should_be():
    odd = {"b0": "images\\b0.jpg", "b1": "images/B1.JPG ", "b2": "images/b2"}
    assert read(write_list("path,label", lambda s, kind, _: f"{odd.get(s, f'images/{s}.jpg')},{kind}")) == {
        "train": LABELS
    }


def task(stem, *choices, **annotation):
    results = [{"from_name": "bear", "type": "choices", "value": {"choices": list(choices)}}] * bool(choices)
    guess = {"result": [{"from_name": "bear", "value": {"choices": ["guess"]}}]}
    data = {"image": f"/data/upload/1/0f0f0f0f-{stem}.jpg", "label": "imported"}
    return {"id": 1, "data": data, "annotations": [{"id": 2, "result": results, **annotation}], "predictions": [guess]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([task(*pair) for pair in LABELS.items()] + [task("b0", "teddy", was_cancelled=True)])),
        ("a.json", json.dumps([{"image": f"{s}.jpg", "choice": k, "annotation_id": 1} for s, k in LABELS.items()])),
        ("a.json", json.dumps({f"images/{stem}.jpg": kind for stem, kind in LABELS.items()})),
        ("a.jsonl", "\n".join(json.dumps({"file_name": f"images/{s}.jpg", "label": [k]}) for s, k in LABELS.items())),
        ("a.json", pd.DataFrame({"file": [*LABELS], "label": LABELS.values()}).to_json()),
        ("a.json", json.dumps({"classes": KINDS, "labels": {s: KINDS.index(k) for s, k in LABELS.items()}})),
    ],
    ids=["Label Studio", "its short form", "by path", "lines", "pandas", "FiftyOne"],
)
def test_json(name, content):
    Path(name).write_text(content)
    assert read(name) == {"train": LABELS}


def test_annotators_who_disagree_are_not_outvoted_in_silence():
    tasks = [task(*pair) for pair in LABELS.items()]
    tasks[1]["annotations"] += task("b1", "teddy")["annotations"]
    Path("a.json").write_text(json.dumps(tasks))
    with pytest.raises(lnoise.InputError, match=r"record 2 of a\.json has several labels"):
        read("a.json")


def test_cvats_exports():
    images = "".join(
        f'<image name="{stem}.jpg" subset="{"Validation" if is_held else "Train"}"><tag label="{kind}"/></image>'
        for stem, kind, is_held in BEARS
    )
    Path("annotations.xml").write_text(f"<annotations><version>1.1</version>{images}</annotations>")
    assert read(".") == read("annotations.xml") == {"train": TRAINED, "val": HELD}
    Path("synsets.txt").write_text("\n".join(KINDS))
    assert read(write_list("", "{stem} {number}", "default.txt")) == {"train": LABELS}


def test_one_line_says_what_was_read(caplog):
    with caplog.at_level(logging.INFO, "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger("lightning.pytorch.utilities.rank_zero").addHandler(caplog.handler)
        opened(write_list("id,breed,set", "{stem},{kind},{split}")).setup()
    logging.getLogger("lightning.pytorch.utilities.rank_zero").removeHandler(caplog.handler)
    assert set(caplog.messages) == {
        "Read list.csv: 18 images (12 train, 6 test) of 3 classes (black, grizzly, teddy); paths from `id`; "
        "splits from `set`; labels from `breed`; files such as b0 at images/b0.jpg."
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "lists no images"),
        (b"path,label\n", "lists no images"),
        (b"path\nimages/b0.jpg\n", "no column of labels"),
        (b'path,label\nimages/b0.jpg,"a\nimages/b1.jpg,b\n', "line 2 .* quote"),
        (b"path,label\nimages/b0.jpg,a\n,b\n", "line 3 of list.csv has no path"),
        (b"index,label\n0,a\n1,b\n", "lists positions, not files"),
        (b"PK\x03\x04\x00\x00", "is not text"),
    ],
)
def test_a_list_that_cannot_be_used(content, message):
    Path("list.csv").write_bytes(content)
    with pytest.raises(lnoise.InputError, match=message):
        read("list.csv")


def test_each_command_recommends_its_own_options():
    write_list("path,label", "elsewhere/x{stem}.jpg,{kind}")
    assert " --root says" in refusal("audit", "list.csv")
    assert " --data.root says" in refusal("fit", "--data=ImageList", "--data.train=list.csv")
    write_list("path,label", "images/{stem}.jpg,{kind}")
    assert refusal("audit", "list.csv", "--cache_dir=list.csv/cache").endswith("set --cache_dir")


def test_the_audit_keeps_a_lists_splits_groups_and_other_columns(encoded):
    Path("images/g5.jpg").write_bytes(Path("images/g0.jpg").read_bytes())
    write_list("id,breed,is_valid,group,score,note", "{stem},{kind},{held},farm {row},-0.{row}1234567,=1+00{row}")
    table = lnoise.audit("list.csv", "out")
    assert set(table["id"]) == set(TRAINED)
    assert read("out/cleaned.csv") == {"train": {s: k for s, k in TRAINED.items() if s != "g0"}, "val": HELD}
    for name, score in (("label_issues", "score_input"), ("cleaned", "score"), ("duplicates", "score")):
        rows = pd.read_csv(f"out/{name}.csv", dtype=str).set_index("id")
        stem, row = ("g5", 11) if name != "label_issues" else ("g1", 7)
        group = "group_input" if name == "duplicates" else "group"
        assert rows.loc[stem, [score, "note", group]].tolist() == [f"-0.{row}1234567", f"'=1+00{row}", f"farm {row}"]


def test_a_list_whose_files_lie_in_splits_is_split_unless_it_is_given_for_one():
    write_bears(lambda stem, _, is_held: f"set/{'test' if is_held else 'train'}/x{stem}.jpg")
    write_list("file,label", "x{stem}.jpg,{kind}", "set/labels.csv")
    assert [len(part) for part in read("set/labels.csv").values()] == [12, 6]
    assert read("set") == read("set/labels.csv")
    assert [len(part) for part in read("set/labels.csv", split_column="none").values()] == [18]
    write_list("file,label", "{split}/x{stem}.jpg,{kind}", "set/train.csv")
    assert [len(part) for part in read("set/train.csv").values()] == [18]


def test_names_alone_lead_neither_a_training_list_to_test_images_nor_a_test_list_to_training_images():
    for folder in ("train", "test", "masks"):
        write_bears(f"set/{folder}/{{stem}}.jpg")
    Path("set/train/b2.jpg").unlink()
    data = opened(write_list("id,label", "{stem},{kind}", "set/a.csv"), test="set/a.csv")
    assert {path.partition("/")[0] for path in data.train_set.paths()} == {"train"}
    assert {path.partition("/")[0] for path in data.test_sets[0].paths()} == {"test"}


@pytest.mark.parametrize(
    ("header", "line", "option"),
    [
        ("path,label,is_valid", "{stem},{kind},v{held}", "split_column"),
        ("path,label,fold", lambda stem, kind, is_held: f"{stem},{kind},{'test' if is_held else stem[1]}", "splits"),
        ("path,species,predicted_label", "{stem},{kind},{held}", "label_column"),
        ("path,species,sex_F,sex_M", lambda s, kind, is_held: f"{s},{kind},{is_held:d},{1 - is_held}", "label_column"),
    ],
)
def test_what_may_be_a_split_or_a_label_is_not_passed_over(header, line, option):
    with pytest.raises(lnoise.InputError, match=f"`{option}`"):
        read(write_list(header, line))


def test_a_result_of_a_test_is_no_split():
    assert read(write_list("path,label,test_result", "{stem},{kind},{held}")) == {"train": LABELS}


@pytest.mark.parametrize("label", ["{kind} 172", "{kind}, Ursus"])
def test_the_words_after_a_path_are_one_label(label):
    assert opened(write_list("", "images/{stem}.jpg " + label)).classes == [label.format(kind=kind) for kind in KINDS]
