import csv
import hashlib
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from striate import StriateError
from striate.data.decoding import decode, survey
from striate.data.images import open_image, read_image, to_8_bits
from striate.data.preprocessing import Preprocessing

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8)


def test_every_png_of_the_suite(formats):
    with (formats / "pngsuite/expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 161
    for row in rows:
        path = formats / "pngsuite" / row["file"]
        means = np.asarray(read_image(path).convert("RGB")).mean((0, 1))
        assert means == pytest.approx([float(row[f"mean_{c}_on_white"]) for c in "rgb"], abs=1), path.name
        with open_image(path) as image:
            rgba = to_8_bits(image).convert("RGBA")
        assert rgba.size == (int(row["width"]), int(row["height"]))
        assert (np.asarray(rgba)[..., 3] < 255).sum() == int(row["non_opaque_pixels"]), path.name
        assert hashlib.sha256(rgba.tobytes()).hexdigest() == row["sha256_rgba8"], path.name


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_samples_come_out_upright(formats, orientation):
    pixels = np.asarray(read_image(formats / f"exif-orientation/test_{orientation}.jpg"))
    assert pixels.shape == (100, 50, 3)
    corners = pixels[[2, 2, -3, -3], [2, -3, 2, -3]]
    full = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]], bool)
    assert corners[full].min() >= 200 and corners[~full].max() <= 50


def test_cmyk_samples(formats):
    pixels = np.asarray(read_image(formats / "cmyk-and-16bit/pil_sample_cmyk.jpg"))
    assert pixels.shape == (100, 100, 3)
    assert pixels[0, 0, 0] > 200 and pixels[0, 0, 1:].max() < 52 and pixels[-1, -1].max() < 26
    assert np.asarray(read_image(formats / "cmyk-and-16bit/pil_sample_rgb.jpg")).shape == (100, 100, 3)


@pytest.mark.parametrize(
    ("name", "first", "low", "high", "mean"),
    [
        ("16bit.cropped.tif", 480, 291, 694, 384.11),
        ("16bit.MM.cropped.tif", 480, 291, 694, 384.11),
        ("12in16bit.tif", 8, 0, 30, 2.59),
    ],
)
def test_16_bit_samples_keep_their_contrast(formats, name, first, low, high, mean):
    pixels = np.asarray(read_image(formats / "cmyk-and-16bit" / name))
    expected = np.array([first, low, high, mean]) * 255 / high
    assert [pixels[0, 0], pixels.min(), pixels.max(), pixels.mean()] == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "turned", kind, exif=exif, lossless=True)
    assert np.array_equal(read_image(tmp_path / "turned"), PICTURE)


def test_transparent_pixels_are_white_whatever_their_colour(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)).save(tmp_path / "ink.png")
    assert np.asarray(read_image(tmp_path / "ink.png")).tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize("name", ["a.JPG", "a.txt", "a", "写真 🐈.Png"])
def test_content_decides_not_the_name(tmp_path, name):
    Image.fromarray(PICTURE).save(tmp_path / name, "PNG")
    assert np.array_equal(read_image(tmp_path / name), PICTURE)


def test_a_raw_files_thumbnail_does_not_pass_for_its_picture(tmp_path):
    for name, side in (("thumbnail.nef", 160), ("preview.dng", 1024)):
        Image.new("RGB", (side, 120)).save(tmp_path / name, "TIFF", tiffinfo={254: 1})
    with pytest.raises(StriateError, match="only the thumbnail"):
        read_image(tmp_path / "thumbnail.nef")
    assert read_image(tmp_path / "preview.dng").size == (1024, 120)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(StriateError, match=r"huge\.png.*exceeds limit"):
        read_image(tmp_path / "huge.png")


def test_resizing_keeps_both_ends_of_a_long_picture():
    strip = np.zeros((10, 200, 3), np.uint8)
    strip[:, :25, 0] = strip[:, -25:, 2] = 255
    pixels = Preprocessing(3, 16).resize(Image.fromarray(strip))
    assert pixels[:, 0, 0].min() > 240 and pixels[:, -1, 2].min() > 240


def test_a_large_jpeg_read_at_a_smaller_scale_looks_the_same(tmp_path):
    Image.fromarray(PICTURE).resize((800, 1200), Image.Resampling.BICUBIC).save(tmp_path / "large.jpg")
    preprocessing = Preprocessing(3, 32)
    (block,) = decode([tmp_path / "large.jpg"], preprocessing)
    whole = preprocessing.resize(read_image(tmp_path / "large.jpg"))
    assert np.abs(block.pixels[0].astype(int) - whole).mean() < 1


def test_one_colour_image_makes_the_set_colour(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for path, mode in zip(paths, ("L", "I;16", "P"), strict=True):
        Image.new(mode, (8, 32)).save(path)
    assert survey(paths[:2]) == (1, 16)
    assert survey(paths) == (3, 16)
