"""Writes Pillow's evaluation crop of each image to stdout: 224 x 224 x 3 bytes apiece."""

import sys

from PIL import Image, ImageOps


def main() -> None:
    for path in sys.argv[1:]:
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        width, height = (side * 256 // min(image.size) for side in image.size)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        sys.stdout.buffer.write(resized.crop((left, top, left + 224, top + 224)).tobytes())


if __name__ == "__main__":
    main()
