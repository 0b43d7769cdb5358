"""Rows of generated pictures, as one still picture or as an animation."""

import os
from dataclasses import dataclass

from PIL import Image

from striate.data.folders import user_path
from striate.errors import StriateError, check_choice
from striate.explain.pictures import save_picture
from striate.output import replacing

SUFFIXES = (".png", ".gif")
_FRAME_MILLISECONDS = 80
_STRIP = 6  # pictures side by side in a frame


@dataclass(frozen=True)
class Sheet:
    rows: list[list[Image.Image]]  # each a sequence: a turn, or a morph
    circular: bool = False  # whether a row's end leads back to its start

    def image(self) -> Image.Image:
        return _grid([picture for row in self.rows for picture in row], len(self.rows[0]))

    def frames(self) -> list[Image.Image]:
        """The rows played side by side, in a loop. One that is not circular plays there and back."""
        frames = [_grid(list(column), min(len(column), _STRIP)) for column in zip(*self.rows, strict=True)]
        return frames if self.circular else frames + frames[-2:0:-1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `image` to a .png file, or `frames` to a .gif file."""
        file = user_path(path)
        check_choice("kind of picture to write", file.suffix.lower(), SUFFIXES)
        if file.suffix.lower() == ".png":
            return save_picture(file, self.image())
        if self.rows[0][0].has_transparency_data:
            raise StriateError("A GIF cannot hold a mask's soft edges. Write a .png file, or an opaque GIF.")
        first, *rest = self.frames()
        with replacing(file) as partial:
            first.save(
                partial, "GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
            )


def _grid(pictures: list[Image.Image], columns: int) -> Image.Image:
    """With no gaps, so that a program can cut it up again."""
    first, rows = pictures[0], -(-len(pictures) // columns)
    sheet = Image.new(first.mode, (columns * first.width, rows * first.height), first.getpixel((0, 0)))
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (number % columns * first.width, number // columns * first.height))
    return sheet
