import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from wsod.datasets.images import image_size, load_image
from wsod.errors import UnreadableImage

RAMP = np.add.outer(np.arange(40) * 4, np.arange(64)).astype(np.uint8)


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
    picture = load_image(tmp_path / "a.jpg", 448)
    assert picture.size == (4001, 3000) and 448 <= picture.image.width < 896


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
