"""Where AppBench's four files come from."""

from inherit_mas.data import Download

_ORIGIN = "https://raw.githubusercontent.com/ruleGreen/AppBench/81539eec8c46cb03e63f3e30f979fd03998057fb/data/test"
_SHA256 = {
    "ss": "5814ab23ab895250d13631a667b7bf472585b56ef2647aac94701503f4619ff4",
    "sm": "93c6304a9e9fff469189e77649421a287094fe425ebf6c1e78e973533ffe4158",
    "ms": "62ddc243bbc2f35a206c667d9d9b1c8c1948ffa348c58aa125d3a8c82fa8e09a",
    "mm": "09db0654a5376bb2f41a96c584b33521ab934c22526c793d0d8f45521528b996",
}
SPLITS = {split: f"test_{split}.json" for split in _SHA256}
DOWNLOADS = {
    "appbench": [Download(f"{_ORIGIN}/{name}", f"appbench/{name}", _SHA256[split]) for split, name in SPLITS.items()]
}
