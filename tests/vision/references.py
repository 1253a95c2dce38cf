"""What Pillow, torchvision, timm and pycocotools give, as raw bytes on stdout."""

import json
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from pycocotools import mask as coco
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional

FILTERS = {
    "Nearest": Image.Resampling.NEAREST,
    "Bilinear": Image.Resampling.BILINEAR,
    "Bicubic": Image.Resampling.BICUBIC,
}
FILL = (124, 116, 104)


def operate(image: Any, name: str, value: float, how: Any, fill: Any) -> Any:
    width, height = image.size

    def affine(*matrix: float) -> Any:
        return image.transform(image.size, Image.Transform.AFFINE, matrix, how, fillcolor=fill)

    def letterbox() -> Any:
        fitted = ImageOps.contain(image, (int(value), int(value)), how)
        canvas = Image.new(image.mode, (int(value), int(value)), fill)
        canvas.paste(fitted, ((int(value) - fitted.width) // 2, (int(value) - fitted.height) // 2))
        return canvas

    operations: dict[str, Callable[[], Any]] = {
        "resize": lambda: image.resize((int(value), 150), how),
        "resize_shorter": lambda: functional.resize(image, [int(value)], how, int(value * 1.3)),
        "letterbox": letterbox,
        "pad": lambda: ImageOps.expand(image, int(value), fill),
        "center_crop": lambda: functional.center_crop(image, [int(value)] * 2),
        "flip": lambda: ImageOps.mirror(image),
        "flip_vertically": lambda: ImageOps.flip(image),
        "rotate": lambda: image.rotate(value, how, fillcolor=fill),
        "shear_x": lambda: affine(1, value, 0, 0, 1, 0),
        "shear_y": lambda: affine(1, 0, 0, value, 1, 0),
        "translate_x": lambda: affine(1, 0, -value * width, 0, 1, 0),
        "translate_y": lambda: affine(1, 0, 0, 0, 1, -value * height),
        "brightness": lambda: ImageEnhance.Brightness(image).enhance(value),
        "contrast": lambda: ImageEnhance.Contrast(image).enhance(value),
        "saturation": lambda: ImageEnhance.Color(image).enhance(value),
        "sharpness": lambda: ImageEnhance.Sharpness(image).enhance(value),
        "hue": lambda: functional.adjust_hue(image, value),
        "blur": lambda: image.filter(ImageFilter.GaussianBlur(value)),
        "grey": lambda: image.convert("L").convert("RGB"),
        "solarize": lambda: ImageOps.solarize(image, int(value)),
        "posterize": lambda: ImageOps.posterize(image, int(value)),
        "invert": lambda: ImageOps.invert(image),
        "equalize": lambda: ImageOps.equalize(image),
        "autocontrast": lambda: ImageOps.autocontrast(image),
    }
    return operations[name]()


def operations(cases: str, *paths: str) -> None:
    """For each case and photo, its pixels, and for geometry also its green channel as a mask."""
    for name, value, how, moves in json.loads(cases):
        for path in paths:
            image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            write(operate(image, name, value, FILTERS[how], FILL))
            if moves:
                write(operate(image.getchannel("G"), name, value, FILTERS["Nearest"], 0))


def outlines(path: str) -> None:
    """The mask of each annotation of each image."""
    with open(path, "rb") as file:
        dataset = json.load(file)
    for image in dataset["images"]:
        for annotation in dataset["annotations"]:
            if annotation["image_id"] != image["id"]:
                continue
            outline, size = annotation["segmentation"], (image["height"], image["width"])
            if isinstance(outline, list):
                outline = coco.merge(coco.frPyObjects(outline, *size))
            elif isinstance(outline["counts"], list):
                outline = coco.frPyObjects(outline, *size)
            write(coco.decode(outline))


def policies(name: str, count: str, path: str) -> None:
    """Many draws on one picture."""
    image = Image.open(path).convert("RGB")
    timm_options = {"img_mean": FILL, "interpolation": FILTERS["Bicubic"]}
    bicubic = InterpolationMode.BICUBIC
    makers: dict[str, Callable[[], Any]] = {
        "crop": lambda: v2.RandomResizedCrop([48, 64], interpolation=bicubic),
        "random_crop": lambda: v2.Compose([v2.RandomCrop([48, 64], 8), v2.RandomHorizontalFlip()]),
        "scale_jitter": lambda: v2.Compose([v2.ScaleJitter((64, 48)), v2.CenterCrop([48, 64])]),
        "jitter": lambda: v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        "rand_augment": lambda: v2.RandAugment(2, 9),
        "trivial": lambda: v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
        "timm": lambda: timm.data.rand_augment_transform("rand-m9-mstd0.5-inc1", timm_options),
        "erase": lambda: v2.Compose([v2.PILToTensor(), v2.RandomErasing(), v2.ToPILImage()]),
    }
    transform = makers[name]()
    for _ in range(int(count)):
        write(transform(image))


def mixing(count: str) -> None:
    """For each batch of a black and a white picture, the first row's share of its own label."""
    mix = timm.data.Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=2)
    for _ in range(int(count)):
        write(mix(torch.zeros(2, 3, 48, 64), torch.tensor([0, 1]))[1][0, 0])


def write(array: Any) -> None:
    sys.stdout.buffer.write(np.asarray(array).tobytes())


if __name__ == "__main__":
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    commands: list[Callable[..., None]] = [operations, outlines, policies, mixing]
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
