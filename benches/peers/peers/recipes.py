"""Whole published training recipes on PyTorch's DataLoader, to normalized f32, in batches of 64."""

import random
from collections.abc import Callable
from typing import Any

import common

BATCH = 64
CLASSES = 1000

# What is done to each picture, and what to each batch of pictures and labels.
Recipe = tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]


def deit() -> Recipe:
    import timm.data

    transform = timm.data.create_transform(
        224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    return transform, timm.data.Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=CLASSES)


def normalizing() -> list[Any]:
    import torch
    from torchvision.transforms import v2

    return [
        v2.PILToTensor(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
    ]


def resnet_v2() -> Recipe:
    from torchvision.transforms import InterpolationMode, v2

    steps = [
        v2.RandomResizedCrop(176),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
        *normalizing(),
        v2.RandomErasing(0.1),
    ]
    mixes = [v2.MixUp(alpha=0.2, num_classes=CLASSES), v2.CutMix(alpha=1.0, num_classes=CLASSES)]
    return v2.Compose(steps), v2.RandomChoice(mixes)


def dino() -> Recipe:
    from PIL import ImageFilter
    from torchvision.transforms import InterpolationMode, v2

    def view(size: int, scale: tuple[float, float], blurred: float, solarized: float = 0.0) -> Any:
        def blur(image: Any) -> Any:
            if random.random() >= blurred:
                return image
            return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

        steps = [
            v2.RandomResizedCrop(size, scale, interpolation=InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            blur,
            v2.RandomSolarize(128, solarized),
        ]
        return v2.Compose([*steps, *normalizing()])

    views = [view(224, (0.4, 1), 1.0), view(224, (0.4, 1), 0.1, 0.2)]
    views += [view(96, (0.05, 0.4), 0.5)] * 8
    return lambda image: [each(image) for each in views], lambda *batch: batch


RECIPES = {"deit": deit, "resnet-v2": resnet_v2, "dino": dino}


def main() -> None:
    import torch
    from PIL import Image

    args = common.throughput_parser(__doc__, RECIPES).parse_args()
    files = sorted(p for p in args.data.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    transform, mix = RECIPES[args.peer]()

    class Photos:
        def __len__(self) -> int:
            return 1 << 20

        def __getitem__(self, index: int) -> tuple[Any, int]:
            return transform(Image.open(files[index % len(files)]).convert("RGB")), index % CLASSES

    loader = torch.utils.data.DataLoader(
        Photos(),
        BATCH,
        shuffle=True,
        num_workers=args.workers,
        collate_fn=lambda rows: mix(*torch.utils.data.default_collate(rows)),
    )
    common.measure((labels for _, labels in loader), 2 * args.workers, args.seconds)


if __name__ == "__main__":
    main()
