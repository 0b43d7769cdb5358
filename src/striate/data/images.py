"""The one image decoder, which every command uses."""

from pathlib import Path

import numpy as np
import pi_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from striate.errors import StriateError

pi_heif.register_heif_opener()

# Told by content, whatever the extension. Pillow's other readers include one that runs PostScript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "PPM", "JPEG2000")
_SUBFILE_TYPE, _REDUCED = 254, 1  # TIFF's mark on a smaller copy of the picture
_THUMBNAIL_SIDE = 320


def names_image(cell: str) -> bool:
    return Path(cell).suffix.lower() in Image.registered_extensions()


def open_image(path: Path) -> Image.Image:
    """Read a file's header. Pillow refuses one of over 179 million pixels here, before decoding it."""
    try:
        image = Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        raise StriateError(f"{path}: damaged, or not an image in a known format") from None
    except Exception as error:
        raise _unreadable(path, error) from None
    if getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE) == _REDUCED and max(image.size) <= _THUMBNAIL_SIDE:
        image.close()
        raise StriateError(f"{path}: a raw file, of which only the thumbnail can be read. Export it as JPEG")
    return image


def read_image(path: Path, size: int | None = None) -> Image.Image:
    """Decode a file with `flatten`. A JPEG far larger than `size` is read at a smaller scale."""
    with open_image(path) as image:
        try:
            if size:
                image.draft(None, (2 * size, 2 * size))
            return flatten(image)
        except Exception as error:
            raise _unreadable(path, error) from None


def flatten(image: Image.Image) -> Image.Image:
    """Return the picture as a viewer shows it: upright, 8-bit grey or RGB, and white where transparent."""
    image = to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_8_bits(image: Image.Image) -> Image.Image:
    """Return an upright copy with 8 bits a channel. Deeper grey is scaled so that its maximum is white."""
    image = ImageOps.exif_transpose(image)
    if image.mode[0] not in "IF":
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low = values.min(initial=0)
    levels = (values - low) * (256 / (values.max() - low or 1))
    grey = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    if (key := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != key).convert("L"))
    return grey


def is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


def _unreadable(path: Path, error: Exception) -> StriateError:
    """Decoders raise errors of many kinds on a damaged file; all mean the same to a user."""
    return StriateError(f"{path}: {getattr(error, 'strerror', None) or error}")
