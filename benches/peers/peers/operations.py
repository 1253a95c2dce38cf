"""Times each operation on one thread, in Pillow and in OpenCV, as `benches/operations.rs` does."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common  # noqa: F401
import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

SIDE = 224
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
AFFINE = Image.Transform.AFFINE
LEVELS = np.arange(256)
TURN = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 20, 1)
SHEAR = np.array([[1, -0.2, 0], [0, 1, 0]])
SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
SHARPEN = np.pad([[1.5]], 1) - 0.5 * SMOOTH

Operation = Callable[[Any], Any]


def table(array: Any, values: Any) -> Any:
    return cv2.LUT(array, values.clip(0, 255).astype(np.uint8))


def grey(array: Any) -> Any:
    return cv2.cvtColor(array, cv2.COLOR_RGB2GRAY)


def pillow_hue(image: Any) -> Any:
    hue, *rest = image.convert("HSV").split()
    hue = Image.fromarray(np.asarray(hue) + np.uint8(25))
    return Image.merge("HSV", (hue, *rest)).convert("RGB")


def opencv_hue(array: Any) -> Any:
    hsv = cv2.cvtColor(array, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += 25
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def by_channel(operation: Operation) -> Operation:
    return lambda array: cv2.merge([operation(channel) for channel in cv2.split(array)])


def warp(matrix: Any, flags: int) -> Operation:
    return lambda array: cv2.warpAffine(array, matrix, (SIDE, SIDE), flags=flags)


OPERATIONS: dict[str, tuple[Operation, Operation]] = {
    "resize to 160, bilinear": (
        lambda image: image.resize((160, 160), BILINEAR),
        lambda array: cv2.resize(array, (160, 160), interpolation=cv2.INTER_LINEAR),
    ),
    "resize to 160, bicubic": (
        lambda image: image.resize((160, 160), BICUBIC),
        lambda array: cv2.resize(array, (160, 160), interpolation=cv2.INTER_CUBIC),
    ),
    "rotate, nearest": (lambda image: image.rotate(20), warp(TURN, cv2.INTER_NEAREST)),
    "rotate, bilinear": (lambda image: image.rotate(20, BILINEAR), warp(TURN, cv2.INTER_LINEAR)),
    "rotate, bicubic": (lambda image: image.rotate(20, BICUBIC), warp(TURN, cv2.INTER_CUBIC)),
    "shear, bicubic": (
        lambda image: image.transform(image.size, AFFINE, (1, 0.2, 0, 0, 1, 0), BICUBIC),
        warp(SHEAR, cv2.INTER_CUBIC),
    ),
    "brightness": (
        lambda image: ImageEnhance.Brightness(image).enhance(1.5),
        lambda array: cv2.convertScaleAbs(array, alpha=1.5),
    ),
    "contrast": (
        lambda image: ImageEnhance.Contrast(image).enhance(1.5),
        lambda array: table(array, LEVELS * 1.5 - 0.5 * cv2.mean(grey(array))[0]),
    ),
    "saturation": (
        lambda image: ImageEnhance.Color(image).enhance(1.5),
        lambda array: cv2.addWeighted(
            array, 1.5, cv2.cvtColor(grey(array), cv2.COLOR_GRAY2RGB), -0.5, 0
        ),
    ),
    "hue": (pillow_hue, opencv_hue),
    "sharpness": (
        lambda image: ImageEnhance.Sharpness(image).enhance(1.5),
        lambda array: cv2.filter2D(array, -1, SHARPEN),
    ),
    "blur": (
        lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
        lambda array: cv2.GaussianBlur(array, (0, 0), 1.5),
    ),
    "solarize": (
        ImageOps.solarize,
        lambda array: table(array, np.where(LEVELS < 128, LEVELS, 255 - LEVELS)),
    ),
    "equalize": (ImageOps.equalize, by_channel(cv2.equalizeHist)),
    "autocontrast": (
        ImageOps.autocontrast,
        by_channel(lambda channel: cv2.normalize(channel, channel, 0, 255, cv2.NORM_MINMAX)),
    ),
}


def microseconds(operation: Operation, picture: Any) -> float:
    """The best of several rounds."""
    rounds = []
    for _ in range(7):
        start = time.perf_counter()
        for _ in range(20):
            operation(picture)
        rounds.append((time.perf_counter() - start) / 20)
    return 1e6 * min(rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    image = Image.open(parser.parse_args().photo).convert("RGB").resize((SIDE, SIDE), BILINEAR)
    print("operation\tPillow, µs\tOpenCV, µs")
    for name, (pillow, opencv) in OPERATIONS.items():
        times = microseconds(pillow, image), microseconds(opencv, np.array(image))
        print(f"{name}\t{times[0]:.0f}\t{times[1]:.0f}")


if __name__ == "__main__":
    main()
