"""What all commands share: help, --config, completion and light imports."""

import shlex
import subprocess
import sys

import click
import pytest
from click.shell_completion import ShellComplete
from conftest import refused, wsod
from samples import as_coco, as_voc, detections_file, write

from wsod.cli import main


def parsed(*arguments):
    name, *rest = map(str, arguments)
    return main.commands[name].make_context(name, rest, click.Context(main)).params


@pytest.mark.parametrize("name", main.commands)
def test_each_help_has_an_example_that_parses(name):
    lines = (line.strip() for line in wsod(name, "--help").stdout.replace("\\\n", "").splitlines())
    examples = [line.partition(" >")[0] for line in lines if line.startswith(f"wsod {name}")]
    assert examples
    for example in examples:
        assert parsed(*shlex.split(example, comments=True)[1:])


@pytest.mark.parametrize("name", [name for name in main.commands if name != "completion"])
def test_each_command_takes_a_config_and_refuses_unknown_keys(tmp_path, name):
    assert "has no option colour" in refused(name, "--config", write(tmp_path / "c.toml", "colour = 1"))


def test_a_config_gives_what_the_options_give_and_yields_to_them(tmp_path):
    text = '\ufeffoutput = "out"\nsize = 64\n[run]\nsize = 224\nlambda = 1e-3\nno_masks = true\n[detect]\ntop = 2\n'
    config = write(tmp_path / "c.toml", text)
    options = "-o", "out", "--size", 224, "--l2", 0.001, "--no-masks"
    assert parsed("run", "data", "--config", config) == parsed("run", "data", *options)
    assert parsed("run", "data", "--size", 112, "--config", config)["size"] == 112


def test_a_config_can_hold_required_options(tmp_path):
    config = write(tmp_path / "c.toml", f"[export]\nformat = 'csv'\noutput = '{tmp_path / 'o.csv'}'\nmin-score = 0.85")
    wsod("export", detections_file(tmp_path / "d.h5", as_voc(tmp_path)), "--config", config)
    assert (tmp_path / "o.csv").read_text().splitlines()[1:] == ["a.jpg,cat,0.9,11.00,5.00,30.00,27.00"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_box = 3", "Did you mean max-boxes?"),
        ("[run]\n[detect]\ntpo = 3", "`wsod detect` has no option tpo"),
        ("[rum]", "no such command"),
        ("[train]\nl2 = 1", "has no table [run]"),
        ("size = 1.5", "size: '1.5' is not a valid integer"),
        ("size = true", "write one number or text"),
        ("no-masks = 'no'", "true or false"),
        ("l2 = 1\nlambda = 2", "twice"),
        ("preset = fast", "not valid TOML"),
        ("size = " + "[" * 5000, "nested too deeply"),
        ("a." * 100_000 + "a = 1", "line 1 has more than 100 dotted parts"),
        ('output = "a\\u0000"', "NUL"),
        ("size = 0x" + "f" * 5000, "digits"),
    ],
    ids=range(13),
)
def test_bad_configs_name_the_cause(tmp_path, text, message):
    said = refused("run", "data", "-o", "out", "--config", write(tmp_path / "c.toml", text))
    assert message in said and "c.toml" in said


def test_shell_completion():
    def offered(*words):
        return [item.value for item in ShellComplete(main, {}, "wsod", "").get_completions(list(words[:-1]), words[-1])]

    assert offered("ex") == ["export"] and offered("export", "--format", "vo") == ["voc", "voc-results"]
    assert all("_WSOD_COMPLETE" in wsod("completion", shell).stdout for shell in ("bash", "zsh", "fish"))


def test_the_commands_that_run_no_model_import_no_torch(tmp_path):
    data = as_coco(tmp_path)
    detections_file(tmp_path / "d.h5", data)
    script = f"""
import sys, wsod
assert "numpy" not in sys.modules
from wsod.cli import main
assert "numpy" not in sys.modules
for line in "info DATA", "eval d.h5 --truth DATA", "export d.h5 --format yolo -o y", "report d.h5 -o r.html":
    main([{str(data)!r} if word == "DATA" else word for word in line.split()], standalone_mode=False)
assert not {{"torch", "numba", "cv2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "r.html").exists()
