#!/usr/bin/env bash
# Installs the peers and generates their data, all in $BATCHLINE_PEERS_CACHE.
# Needs micromamba, g++, and these Debian packages for FFCV:
#   libopencv-dev libturbojpeg0-dev pkg-config
set -euo pipefail

here=$(dirname "$0")
cache="${BATCHLINE_PEERS_CACHE:-$HOME/.cache/batchline-peers}"
mkdir -p "$cache"

# conda-forge supplies the CPU-only torch, and the FFmpeg libraries that spdl loads.
micromamba create -y -q -p "$cache/env" -c conda-forge \
    python=3.11 pip pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*' \
    numpy=2.4.6 pillow=12.3.0 psutil=7.2.2 timm=1.0.27 ffmpeg=9.0.2

install() { "$cache/env/bin/python" -m pip install -q "$@"; }

install grain==0.2.19 spdl==0.8.0 nvidia-dali-cuda120==2.4.0 mlx-data==0.1.0 \
    datago==2026.10.1 litdata==0.2.76 opencv-python-headless==5.1.0.95 \
    webdataset==1.0.2 datasets==5.2.0 tokenizers==1.0.1

if pkg-config --exists opencv4 libturbojpeg; then
    install numba==0.68.1 terminaltables==3.1.10 fastargs==1.2.0 assertpy==2.36.1 \
        tqdm==4.70.2 setuptools==79.0.1 wheel
    # FFCV's remaining dependencies serve only its GPU path.
    install --no-build-isolation --no-deps ffcv==1.0.2
else
    echo "skipping ffcv: pkg-config finds no opencv4 or libturbojpeg" >&2
fi

# Mosaic Streaming needs an older numpy, so it gets a layer of its own over the environment.
"$cache/env/bin/python" -m venv --system-site-packages "$cache/mosaic"
"$cache/mosaic/bin/python" -m pip install -q mosaicml-streaming==0.13.0

[ -e "$cache/data/tokens.u16" ] || "$cache/env/bin/python" -B "$here/peers/make_data.py" "$cache/data"
cargo build --release --manifest-path "$here/rust/Cargo.toml" --target-dir "$cache/target"

echo "ready: $here/run.py"
