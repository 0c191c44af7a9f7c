"""Includes run only downwards, in the order that core/folders.txt gives."""

import re

from support.command import SOURCE

CORE = SOURCE / "core"
FOLDERS = re.findall(
    r"^([a-z/]+) +(?:both|board|toolchain) ", (CORE / "folders.txt").read_text(), re.M
)


def sources(folder):
    found = [path for path in folder.rglob("*") if path.suffix in {".c", ".h", ".cpp", ".hpp"}]
    assert found
    return found


def core_includes(source):
    """The files of the core that it includes, however their paths are spelt."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
        for path in (source.parent / name).resolve(), (SOURCE / name).resolve():
            if path.is_file() and CORE in path.parents:
                yield path


def level(path):
    """The place in the list of the innermost listed folder that holds the file."""
    listed = [CORE / folder for folder in FOLDERS]
    holders = [parent for parent in path.parents if parent in listed]
    assert holders, f"{path} is in no folder of core/folders.txt"
    return listed.index(holders[0])


def test_no_include_runs_from_a_lower_folder_to_a_higher_one():
    levels = {source: level(source) for source in sources(CORE)}
    upward = [
        f"{source.relative_to(SOURCE)} includes {header.relative_to(SOURCE)}"
        for source in levels
        for header in core_includes(source)
        if level(header) > levels[source]
    ]
    assert upward == []


def test_each_listed_folder_and_no_other_is_a_target():
    targets = {str(path.parent.relative_to(CORE)) for path in CORE.glob("*/**/CMakeLists.txt")}
    assert targets == set(FOLDERS)


def test_the_sdk_and_the_plugins_include_nothing_of_the_core():
    outside = sources(SOURCE / "sdk") + sources(SOURCE / "plugins")
    assert [source for source in outside if any(core_includes(source))] == []


def test_a_plugin_includes_only_its_own_folder_and_the_sdk():
    plugins, strays = SOURCE / "plugins", []
    for source in sources(plugins):
        family = plugins / source.relative_to(plugins).parts[0]
        for name in re.findall(r'^\s*#\s*include\s*"(.+?)"', source.read_text(), re.M):
            places = [source.parent / name, plugins / name, SOURCE / "sdk/include" / name]
            found = next((path.resolve() for path in places if path.is_file()), plugins)
            if family not in found.parents and SOURCE / "sdk" not in found.parents:
                strays.append(f"{source.relative_to(SOURCE)} includes {name}")
    assert strays == []


def test_a_plugin_keeps_its_names_in_a_namespace_of_its_own():
    """Static plugins share a program with each other and with the SDK's inline functions. The
    linker would take one of two that have the same name, without a word."""
    strays = []
    for source in sources(SOURCE / "plugins"):
        own = "lamina::" + source.relative_to(SOURCE / "plugins").parts[0]
        text = re.sub(r"(?ms)^namespace \{$.*?^\}  // namespace$", "", source.read_text())
        for name, body in re.findall(r"(?ms)^namespace (\S+) \{$(.*?)^\}  // namespace \1$", text):
            only_registers = not re.sub(r"LAMINA_\w+\([^)]*\)", "", body).strip()
            if not f"{name}::".startswith(f"{own}::") and not only_registers:
                strays.append(str(source.relative_to(SOURCE)))
    assert strays == []
