import subprocess

from support.command import BUILD

LIBRARY = BUILD / "lib" / "liblamina_runtime.so"


def test_the_runtime_and_the_kernel_library_in_it_stay_small(tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "stripped.so", LIBRARY], check=True)
    archive = BUILD / "sdk" / "kernels" / "liblamina_kernels.a"
    totals = subprocess.check_output(["size", "--totals", archive], text=True).splitlines()[-1]
    kernels = int(totals.split()[3])
    assert kernels < 750_000
    assert (tmp_path / "stripped.so").stat().st_size - kernels < 600_000


def exported(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    return set(listing.split())


def test_libraries_export_only_their_c_entry_points():
    functions = """last_error version model_load model_load_memory model_free model_warnings
        input_count output_count input output context_create context_create_on_port context_free
        bind_input bind_output bind_raw_output run output_real_shape
        input_frame bind_planes set_crop map_boxes
        model_target reset state_bytes save_state restore_state"""
    assert exported(LIBRARY) == {f"lamina_{name}" for name in functions.split()}
    plugins = list((BUILD / "lib" / "lamina" / "plugins").glob("*.so"))
    assert plugins
    for plugin in plugins:
        assert exported(plugin) == {"lamina_plugin_entry"}
