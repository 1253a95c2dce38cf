"""Writes 32 JPEGs of 4,000 x 3,000 pixels, each a mosaic of 64 real photos, at quality 90."""

import argparse
import random
from pathlib import Path

from PIL import Image

TILE, TILES = (500, 375), 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    paths = sorted(
        path for path in args.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")
    )
    tiles, draw = [Image.open(path).convert("RGB").resize(TILE) for path in paths], random.Random(0)
    args.output.mkdir(parents=True)
    for number in range(32):
        mosaic = Image.new("RGB", (TILE[0] * TILES, TILE[1] * TILES))
        for place in range(TILES * TILES):
            mosaic.paste(draw.choice(tiles), (place % TILES * TILE[0], place // TILES * TILE[1]))
        mosaic.save(args.output / f"{number}.jpg", quality=90)


if __name__ == "__main__":
    main()
