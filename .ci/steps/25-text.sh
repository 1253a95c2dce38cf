#!/usr/bin/env bash
# Shards and corpora beside the Python packages that write and read them.
set -euo pipefail

peers=$BATCHLINE_CACHE/text-peers
[ -x "$peers/bin/pip" ] || "$(torch_environment)/bin/python" -m venv --system-site-packages "$peers"
install() { "$peers/bin/pip" install -q --disable-pip-version-check "$@"; }
install webdataset==1.0.2 datasets==5.2.0 pyarrow==27.0.0 pillow==13.0.0 tokenizers==1.0.1
# Its dependencies are for training on GPUs.
install --no-deps megatron-core==0.16.1

export BATCHLINE_STREAM_PEERS=$peers/bin/python BATCHLINE_TEXT_PEERS=$peers/bin/python
BATCHLINE_TOKENIZER=$(gpt2_tokenizer) cargo test --features cli --test stream --test text -- --ignored
