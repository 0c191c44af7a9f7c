"""The C functions for a camera's frames. Each plane lies against a page that cannot be read."""

import ctypes
import mmap

import cv2
import numpy as np
import pytest

from support.command import BUILD, compile_model
from support.frames import FORMATS, frame_of, levels_apart, planes_of, rgb_of
from support.small_models import passthrough

WIDTH, HEIGHT = 70, 12
NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def guarded(plane, at_end):
    """A copy that ends or begins where the readable memory does."""
    size = -(-plane.size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + size):
        page = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    first = mmap.PAGESIZE + (size - plane.size if at_end else 0)
    copy = memory[first : first + plane.size].reshape(plane.shape)
    copy[:] = plane
    return copy


class Application:
    """A context whose output is the 9x21 image that a network would get."""

    def __init__(self, folder, kind, batch=1):
        flags = ["--input-format", kind, "--frame-size", f"{WIDTH}x{HEIGHT}"]
        source = passthrough(folder, [batch, 9, 21, 3], np.uint8)
        artifact = compile_model(source, folder / "net.lam", *flags)
        self.library = ctypes.CDLL(str(BUILD / "lib" / "liblamina_runtime.so"))
        self.library.lamina_last_error.restype = ctypes.c_char_p
        self.model, self.context = ctypes.c_void_p(), ctypes.c_void_p()
        self.image = np.zeros((batch, 9, 21, 3), np.uint8)
        assert not self.library.lamina_model_load(bytes(artifact), None, ctypes.byref(self.model))
        assert not self.library.lamina_context_create(self.model, 1, ctypes.byref(self.context))
        assert not self.error_of("bind_output", 0, self.image.ctypes, None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.lamina_context_free(self.context)
        self.library.lamina_model_free(self.model)

    def error_of(self, function, *arguments):
        failed = getattr(self.library, f"lamina_{function}")(self.context, *arguments)
        return self.library.lamina_last_error().decode() if failed else ""

    def bind(self, planes, pitches=None, index=0):
        pitches = pitches or [plane.strides[0] for plane in planes]
        addresses = [0 if plane is None else plane.ctypes.data for plane in planes]
        table = np.array([addresses, pitches], np.int64).T.copy()
        return self.error_of("bind_planes", index, table.ctypes, len(planes))

    def crop(self, *rect):
        return self.error_of("set_crop", 0, np.int32(rect).ctypes if rect else None)

    def seen(self):
        assert not self.error_of("run")
        return self.image[0].copy()


@pytest.mark.parametrize("kind", FORMATS)
def test_no_byte_beyond_a_plane_is_read(tmp_path, kind):
    frame = frame_of(NOISE, kind)
    with Application(tmp_path, kind) as app:
        for at_end in (True, False):
            planes = [guarded(plane, at_end) for plane in planes_of(frame, kind)]
            assert not app.bind(planes)
            for left, top, width, height in [(0, 0, 70, 12), (69, 11, 1, 1), (5, 0, 65, 12)]:
                assert not app.crop(left, top, width, height)
                part = rgb_of(frame, kind)[top : top + height, left : left + width]
                assert levels_apart(app.seen(), cv2.resize(part, (21, 9))) <= 1


def test_a_refused_crop_leaves_the_last_one(tmp_path):
    planes = planes_of(frame_of(NOISE, "nv12"), "nv12")
    box = np.float32([0, 3, 21, 9, 0.5])
    with Application(tmp_path, "nv12") as app:
        assert not app.bind(planes)
        whole = app.seen()
        assert not app.crop(10, 2, 30, 6)
        part = app.seen()
        assert "reaches outside the 70x12 frame" in app.crop(2**31 - 1, 0, 2**31 - 1, 1)
        assert "takes nothing" in app.crop(0, 0, -(2**31), 1)
        np.testing.assert_array_equal(app.seen(), part)
        assert not app.error_of("map_boxes", 0, box.ctypes, ctypes.c_int64(1), ctypes.c_int64(5))
        assert box.tolist() == [10, 4, 40, 8, 0.5]
        assert not app.crop()
        np.testing.assert_array_equal(app.seen(), whole)


def test_refused_planes(tmp_path):
    frame = frame_of(NOISE, "i420")
    y, u, v = planes_of(frame, "i420")
    with Application(tmp_path, "i420") as app:
        assert "have 3 planes, not 2" in app.bind([y, u])
        assert "there is no input 1" in app.bind([y, u, v], index=1)
        assert 'plane 1 of "x" is NULL' in app.bind([y, None, v], [70, 35, 35])
        assert "a pitch of 34 bytes, but its rows have 35" in app.bind([y, u, v], [70, 35, 34])
        assert "spans too much" in app.bind([y, u, v], [-(2**63), 35, 35])
        assert "is not bound" in app.error_of("run")
        strides = np.int64([0, 72, 1])
        assert "plane by plane" in app.error_of("bind_input", 0, frame.ctypes, strides.ctypes)
        assert not app.bind([y, app.image, v], [70, 35, 35])
        assert "shares memory with an output" in app.error_of("run")
    with Application(tmp_path, "i420", batch=2) as app:
        assert "takes a batch" in app.bind([y, u, v])
