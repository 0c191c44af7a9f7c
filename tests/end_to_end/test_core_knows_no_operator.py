import re
import subprocess

from support.command import BUILD, SOURCE, lamina_json, refusal
from support.small_models import classifier

# Operators whose names are also words that a sentence or a type's name may begin with.
WORDS = set(
    "Add And Cast Clip Concat Constant Convert Equal Expand Gather Greater Identity If Less Log "
    "Lookup Max Mean Min Not Or Pad Range Resize Round Shape Sign Size Slice Split Sum Tile "
    "Where".split()
)


def test_nothing_compiles_without_plugins(tmp_path):
    line = ["compile", classifier(tmp_path), "-o", tmp_path / "net.lam", "--no-builtin-plugins"]
    message = refusal(*line)
    assert all(op in message for op in ["Conv", "Relu", "GlobalAveragePool", "Flatten"])


def test_only_importers_spell_operators():
    operators = {layer["op"] for layer in lamina_json("plugin", "list")}
    assert {"Conv", "Add"} <= operators
    as_string, as_word = "|".join(operators), "|".join(operators - WORDS)
    pattern = re.compile(rf'"(?:\w+::)?(?:{as_string})"|\b(?:{as_word})\b')
    found = [
        f"{path.relative_to(SOURCE)}: {match}"
        for path in (SOURCE / "core").rglob("*")
        if path.is_file() and not {"importer", "__pycache__"} & set(path.relative_to(SOURCE).parts)
        for match in pattern.findall(path.read_text())
    ]
    assert found == []


def test_no_plugin_links_to_the_core():
    libraries = list((BUILD / "lib" / "lamina" / "plugins").glob("*.so"))
    assert libraries
    for library in libraries:
        line = ["readelf", "--wide", "--demangle", "--dynamic", "--syms", library]
        listing = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        assert not re.search(r"NEEDED.*lamina|UND .*lamina|lamina::core::", listing), library
