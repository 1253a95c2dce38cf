#!/usr/bin/env bash
# No feature, flag, flag value, JSON key or Python name may leave .ci/names.txt, and a new one
# must be entered: BATCHLINE_BLESS=1 does that.
set -euo pipefail

python3 -B .ci/names.py "$(command_line)" .ci/names.txt
