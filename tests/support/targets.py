from pathlib import Path


def target(folder: Path, scratchpad: str | None = None) -> Path:
    """Without an application core, so that a layer that does not fit is refused."""
    near = f"  - {{name: l2, size: {scratchpad}, bytes_per_cycle: 32}}\n" if scratchpad else ""
    path = folder / "npu.yaml"
    path.write_text(
        "name: npu\nclock_mhz: 500\nmacs_per_cycle: {int8: 256}\napplication_core: none\n"
        f"memories:\n{near}  - {{name: ddr, size: 512MiB, bytes_per_cycle: 4}}\n"
        "dma: {channels: 4, dimensions: 3, setup_cycles: 100}\n"
    )
    return path
