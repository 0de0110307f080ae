"""Pictures of coloured shapes on a three-by-three grid."""

from dataclasses import dataclass

from PIL import Image, ImageDraw

COLOURS = {"red": "#dc1e1e", "green": "#1e9632", "blue": "#1e46dc", "yellow": "#f0c800"}
SHAPES = ("circle", "square", "triangle")
ROWS = ("top", "middle", "bottom")
COLUMNS = ("left", "centre", "right")
CELL_PIXELS = 56
MARGIN_PIXELS = 7


@dataclass(frozen=True, order=True)
class Item:
    row: int
    column: int
    colour: str
    shape: str


Scene = tuple[Item, ...]


def draw_scene(scene: Scene) -> Image.Image:
    image = Image.new("RGB", (CELL_PIXELS * len(COLUMNS), CELL_PIXELS * len(ROWS)), "white")
    pen = ImageDraw.Draw(image)
    side = CELL_PIXELS - 2 * MARGIN_PIXELS
    for item in scene:
        left, top = (CELL_PIXELS * cell + MARGIN_PIXELS for cell in (item.column, item.row))
        right, bottom, fill = left + side, top + side, COLOURS[item.colour]
        if item.shape == "circle":
            pen.ellipse((left, top, right, bottom), fill)
        elif item.shape == "square":
            pen.rectangle((left, top, right, bottom), fill)
        else:
            pen.polygon([(left, bottom), (right, bottom), (left + side / 2, top)], fill)
    return image
