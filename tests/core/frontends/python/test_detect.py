import cv2
import numpy as np

from support import detectors
from support.command import lamina_json
from support.package import lamina, needs_package

pytestmark = needs_package


def test_a_detector_from_its_file_to_its_pictures(tmp_path):
    rows = [[8, 20, 40, 44, 0.9, 0], [44, 10, 60, 30, 0.4, 2]]
    source = detectors.planted(tmp_path / "net.onnx", rows)
    model = lamina.compile(source, detector="yolov8", score_threshold=0.5, max_detections=9)
    assert [(each.name, each.shape) for each in model.outputs] == [("detections", (9, 6))]
    np.testing.assert_allclose(model.run(np.zeros((1, 3, 64, 64), "f4"))[0], rows[:1], 1e-6)

    image = tmp_path / "a.png"
    cv2.imwrite(image, np.zeros((128, 192, 3), "u1"))
    np.testing.assert_allclose(lamina.detect(model, image), [[[24, 40, 120, 88, 0.9, 0]]], 1e-6)

    (tmp_path / "names.txt").write_text("cat\ndog\nbird\n")
    [drawn] = lamina.draw(model, [image], tmp_path / "out", class_names=tmp_path / "names.txt")
    assert cv2.imread(drawn)[87, 24:120].any(1).all()

    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "a.txt").write_text("0 0.375 0.5 0.5 0.375\n1 0.5 0.5 0.2 0.2\n")
    model.save(tmp_path / "net.lam")
    result = lamina.eval(model, image, tmp_path / "truth")
    assert result["map"] == 0.5
    assert result == lamina_json(
        "eval", tmp_path / "net.lam", "--data", image, "--labels", tmp_path / "truth"
    )
