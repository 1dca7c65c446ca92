"""The options that may follow an encoder's name, as in `timm/resnet18.a1_in1k:stage=3,input=128`.

They are part of the name, so feature files and models record them.
"""

import re
from dataclasses import dataclass

from core.system.errors import ModelError

LEGACY_RECIPE = "0.1.0"
_VALUE_PATTERNS = {"stage": r"\d{1,2}", "input": r"[1-9]\d{1,3}", "recipe": re.escape(LEGACY_RECIPE)}


@dataclass(frozen=True)
class EncoderOptions:
    stage: int | None = None  # the index of the timm feature map to average, instead of the final output
    input_px: int | None = None
    uses_legacy_recipe: bool = False

    def format_suffix(self) -> str:
        recipe = LEGACY_RECIPE if self.uses_legacy_recipe else None
        values = {"stage": self.stage, "input": self.input_px, "recipe": recipe}
        text = ",".join(f"{key}={value}" for key, value in values.items() if value is not None)
        return f":{text}" if text else ""


def parse_encoder_name(name: str) -> tuple[str, EncoderOptions]:
    """Return the directory or hub name, and the options."""
    match = re.fullmatch(r"(.+):(\w+=[^:/\\]*)", name)
    if not match:
        return name, EncoderOptions()
    values = {}
    for option in match[2].split(","):
        key, _, value = option.partition("=")
        if key not in _VALUE_PATTERNS or not re.fullmatch(_VALUE_PATTERNS[key], value):
            raise ModelError(f"'{option}' is not an encoder option. Write options as in NAME:stage=3,input=128.")
        values[key] = value
    stage, input_px = (int(values[key]) if key in values else None for key in ("stage", "input"))
    return match[1], EncoderOptions(stage, input_px, "recipe" in values)
