import struct
import subprocess
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from wsod.datasets.images import as_loaded, has_further_pages, image_of_array, image_size, load_image
from wsod.errors import UnreadableImage

RAMP = np.add.outer(np.arange(40) * 4, np.arange(64)).astype(np.uint8)
COLOURS = np.dstack([RAMP, RAMP[::-1], RAMP // 2])


def pixels(path):
    return np.asarray(load_image(path, 500).image).astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_out_upright(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RAMP).convert("RGB").save(path, exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(pixels(path), ImageOps.exif_transpose(image))
    assert load_image(path, 500).size == image_size(path) == ((40, 64) if orientation > 4 else (64, 40))


def test_exif_after_a_png_s_pixels_counts_for_its_size(tmp_path):
    path, exif = tmp_path / "a.png", Image.Exif()
    Image.fromarray(RAMP).save(path)
    assert image_size(path) == (64, 40)
    exif[274] = 6
    plain = path.read_bytes()
    with path.open("wb") as file:
        file.write(plain[:-12])
        PngImagePlugin.putchunk(file, b"eXIf", exif.tobytes()[6:])
        file.write(plain[-12:])
    assert image_size(path) == load_image(path, 500).size == (40, 64)


def test_broken_exif_is_passed_over(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "a.jpg", exif=b"Exif\0\0nonsense")
    assert load_image(tmp_path / "a.jpg", 500).size == (64, 40)


@pytest.mark.parametrize(
    ("mode", "form"), [("L", "PNG"), ("P", "GIF"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("RGB", "MPO")]
)
def test_modes_and_misnamed_files(tmp_path, mode, form):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / "a.jpg", form)
    assert np.abs(pixels(tmp_path / "a.jpg") - RAMP[..., None]).max() <= 3


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_pictures_keep_their_greys(tmp_path, white, suffix):
    Image.fromarray((RAMP * (white / 255)).astype(np.uint16)).save(tmp_path / f"a.{suffix}")
    assert np.abs(pixels(tmp_path / f"a.{suffix}") - RAMP[..., None]).max() <= 1


def test_a_phone_jpeg_with_a_second_frame_shows_its_first(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (8, 8))])
    assert np.abs(pixels(tmp_path / "a.jpg") - RAMP[..., None]).max() <= 3


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert (pixels(tmp_path / "a.png") == 255).all()


def test_a_large_jpeg_is_reduced_but_keeps_its_size(tmp_path):
    Image.new("RGB", (4001, 3000)).save(tmp_path / "a.jpg")
    loaded = load_image(tmp_path / "a.jpg", 448)
    assert loaded.size == (4001, 3000) and 448 <= loaded.image.width < 896


@pytest.mark.parametrize("kept", [0, 20, 500])
def test_a_truncated_picture_is_named(tmp_path, kept):
    path = tmp_path / "cut.jpg"
    Image.fromarray(RAMP).save(path, quality=100)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UnreadableImage, match=r"cut\.jpg"):
        load_image(path, 500)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255 ")
    with pytest.raises(UnreadableImage, match="exceeds limit"):
        load_image(tmp_path / "huge.pgm", 500)


def write_tiff(path, values, orientation=1, planar=False):
    """Uncompressed, in any type of number, which Pillow cannot write."""
    values = np.atleast_3d(values)
    height, width, n_channels = values.shape
    planes = [plane.tobytes() for plane in (values.transpose(2, 0, 1) if planar else [values])]
    tags = {256: [width], 257: [height], 258: [8 * values.itemsize] * n_channels, 259: [1], 262: [1 + (n_channels > 1)]}
    tags |= {273: [8 + index * len(planes[0]) for index in range(len(planes))], 274: [orientation], 277: [n_channels]}
    tags |= {278: [height], 279: [*map(len, planes)], 284: [1 + planar]}
    tags |= {339: ["uif".index(values.dtype.kind) + 1] * n_channels}
    body, entries = b"".join(planes), b""
    for tag, numbers in tags.items():
        entries += struct.pack("<HHII", tag, 4, len(numbers), numbers[0] if len(numbers) == 1 else 8 + len(body))
        body += struct.pack(f"<{len(numbers)}I", *numbers)
    path.write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)
    )
    return path


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
def test_an_uncompressed_turned_tiff_has_no_stripes(tmp_path, mode):
    (exif := Image.Exif())[274] = 6
    image = Image.fromarray(RAMP * np.uint16(257)) if mode == "I;16" else Image.fromarray(RAMP).convert(mode)
    image.save(path := tmp_path / "a.tif", exif=exif)
    assert (pixels(path) == np.rot90(RAMP, -1)[..., None]).all()
    with Image.open(path) as lazy:
        assert np.array_equal(as_loaded(lazy).image, pixels(path))


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_colours_are_kept(tmp_path, white, suffix):
    cv2.imwrite(path := tmp_path / f"a.{suffix}", (COLOURS[..., ::-1] * (white / 255)).astype(np.uint16))
    assert np.abs(pixels(path) - COLOURS).max() <= 1


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("values", [COLOURS * np.uint16(16), COLOURS / np.float32(256)], ids=["12 bits", "floats"])
def test_deep_colour_tiffs_come_out_upright(tmp_path, values, orientation):
    path = write_tiff(tmp_path / "a.tif", values, orientation)
    expected = np.rot90(COLOURS, {1: 0, 3: 2, 6: -1, 8: 1}[orientation])
    assert np.abs(pixels(path) - expected).max() <= 1
    assert load_image(path).size == image_size(path) == expected.shape[1::-1]
    with pytest.raises(UnreadableImage, match="plane by plane"):
        pixels(write_tiff(path, values, orientation, planar=True))


DEEP = {
    "12 bits": RAMP * np.uint16(16),
    "thermal": RAMP + np.uint16(29000),
    "signed": RAMP * np.int16(9) - 1000,
    "below zero": RAMP / np.float32(100) - 5,
    "kelvin": RAMP / 50 + 290,
    "tiny": RAMP * np.float32(1e-7),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_pictures_have_contrast_whatever_one_pixel_holds(tmp_path, kind):
    values = DEEP[kind].copy()
    clean = pixels(write_tiff(tmp_path / "a.tif", values))
    assert np.ptp(clean) >= 120 and np.corrcoef(clean[..., 0].ravel(), RAMP.ravel())[0, 1] > 0.999
    assert np.array_equal(image_of_array(values).image, clean)
    values[20, 20] = 3e38 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    assert (np.abs(pixels(write_tiff(tmp_path / "b.tif", values)) - clean).max(2) > 2).sum() == 1


@pytest.mark.parametrize("offset", [-300, 0, 3000])
def test_a_slightly_brighter_frame_never_jumps_to_another_scale(offset):
    frames = (image_of_array((RAMP * gain + offset).astype(np.int32)) for gain in np.geomspace(1.2, 400, 600))
    assert np.abs(np.diff([np.asarray(frame.image).mean() for frame in frames])).max() < 6


@pytest.mark.parametrize("step", [np.float32(1 / 255), 1.0, np.int64(1), np.uint16(257)])
def test_a_dim_8_bit_picture_in_a_deeper_type_stays_as_it_was(step):
    dim = COLOURS // 8 + 60
    assert np.array_equal(image_of_array(dim * step).image, dim)


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@pytest.mark.parametrize(("suffix", "mode"), [("jpg", "RGB"), ("png", "RGBA"), ("png", "P"), ("tif", "RGB")])
def test_colour_profiles_are_applied(tmp_path, suffix, mode):
    Image.new("RGB", (8, 8), "red").convert(mode).save(path := tmp_path / f"a.{suffix}", icc_profile=swapped_profile())
    assert np.abs(pixels(path) - (0, 0, 255)).max() <= 3


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), bytes(1_200_000)],
    ids=["sRGB", "large and broken"],
)
def test_other_profiles_change_nothing(tmp_path, profile):
    Image.fromarray(COLOURS).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(pixels(tmp_path / "a.png"), COLOURS)


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_phone_formats_come_out_upright(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    (exif := Image.Exif())[274] = 6
    Image.fromarray(COLOURS).save(path := tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95)
    assert np.abs(pixels(path) - np.rot90(COLOURS, -1)).mean() < 3
    assert load_image(path).size == image_size(path) == (40, 64)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    noise = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", **options)
    whole, expected = path.read_bytes(), pixels(path)
    for missing in (1, 2):
        path.write_bytes(whole[:-missing])
        assert np.array_equal(pixels(path), expected)
    for missing in range(4, 200):
        path.write_bytes(whole[:-missing])
        with pytest.raises(UnreadableImage):
            pixels(path)


def test_further_pages_are_mentioned_once(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("wsod.datasets.images._paged_tiffs", set())
    Image.fromarray(RAMP).save(path := tmp_path / "a.tif", save_all=True, append_images=[Image.new("L", (8, 8))])
    assert pixels(path).shape == pixels(path).shape == (40, 64, 3)
    assert has_further_pages(path) and caplog.text.count("a.tif has further pages") == 1


def test_strips_of_a_large_picture_join_up(tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.datasets.images.LARGE_PIXELS", 100)
    monkeypatch.setattr("wsod.datasets.image_colours.STRIP_PIXELS", 500)
    Image.fromarray(COLOURS).save(tmp_path / "a.png")
    loaded = load_image(tmp_path / "a.png", 10)
    assert loaded.size == (64, 40) and np.array_equal(loaded.image, Image.fromarray(COLOURS).reduce(3))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_100_megapixels_are_held_once_with_no_heavy_import_or_warning_filter(tmp_path):
    Image.new("1", (10_000, 10_000)).save(tmp_path / "a.png", transparency=0)
    script = """
import pathlib, sys, warnings, numpy
filters = list(warnings.filters)
from wsod.datasets.images import load_image
image = load_image(pathlib.Path(sys.argv[1]), 448)
assert image.size == (10_000, 10_000) and image.image.width < 1000 and image.image.getpixel((9, 9)) == (255,) * 3
assert warnings.filters == filters and not {"torch", "cv2", "numba", "scipy"} & set(sys.modules)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"])) < 300_000  # kB
