"""An artifact's time through a port, beside the host's on one thread: python -m bench.port

Run it in tests/, with LAMINA_TEST_DATA set. The port, in port.c, makes each transfer by memcpy(),
so its time includes the copying that a DMA engine would do beside the core.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from support.command import BUILD

MODELS = ["kws-dscnn-int8", "resnet8-cifar10-int8", "mobilenet-v2-224-int8"]
TARGETS = ["host", "tda4vm", "am62a", "am57x-eve"]


def main() -> None:
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        timer, artifact = Path(folder, "port"), Path(folder, "net.lam")
        headers, libraries = here.parent.parent / "sdk/include", BUILD / "lib"
        link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-llamina_runtime"]
        subprocess.run(
            ["cc", "-O2", f"-I{headers}", here / "port.c", "-o", timer, *link], check=True
        )
        print("| Model | Target | Host, ms | Port, ms | Ratio | Same bits |")
        print("|---|---|--:|--:|--:|---|")
        for name in MODELS:
            (model,) = Path(os.environ["LAMINA_TEST_DATA"], "models/tflite", name).glob("*.tflite")
            for target in TARGETS:
                line = [BUILD / "bin/lamina", "compile", model, "--target", target, "-o", artifact]
                subprocess.run([str(word) for word in line], check=True, capture_output=True)
                output = subprocess.check_output([timer, artifact], text=True)
                host, port, same = map(float, output.split())
                times = f"{host:.3f} | {port:.3f} | {port / host:.2f}"
                print(f"| {name} | {target} | {times} | {'yes' if same else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
