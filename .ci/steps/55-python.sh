#!/usr/bin/env bash
# The Python package: a wheel under pytest, with the real trainers.
set -euo pipefail

apt_install iproute2
tools=$(python_tools)
clients=$BATCHLINE_CACHE/python-clients
[ -x "$clients/bin/pip" ] || "$(torch_environment)/bin/python" -m venv --system-site-packages "$clients"
"$clients/bin/pip" install -q --disable-pip-version-check accelerate==1.16.0 jax==0.10.2 \
    lightning==2.6.6 maturin==1.17.1 pillow==12.3.0 pytest==9.2.0 pytest-timeout==2.4.0 transformers==5.27.1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PYTHONDONTWRITEBYTECODE=1 PYO3_BUILD_EXTENSION_MODULE=1
cd python

cargo build --locked --example twin
"$clients/bin/maturin" build --profile dev --strip --compression-method stored -o "$work"

# Without PyTorch or anything else.
python3 -m venv --without-pip "$work/bare"
"$clients/bin/pip" --python "$work/bare" install -q --no-index "$work"/*.whl
"$work/bare/bin/batchline" bench --samples 4 --batch-size 2 --size 16 --json | grep samples_per_s

PYTHONPATH=$(echo "$work"/bare/lib/python*/site-packages)
export PYTHONPATH BATCHLINE_TWIN=$CARGO_TARGET_DIR/debug/examples/twin
# Here the package's source would hide the wheel.
tests=$PWD/tests
cd "$work"
"$tools/stubtest" batchline --allowlist "$tests/stubtest-allowlist.txt"
"$clients/bin/pytest" -q -p no:cacheprovider "$tests"
