"""A model's scheduler_config.json, as diffusers' FlowMatchEulerDiscreteScheduler reads it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import FiboError

FILE = Path("scheduler", "scheduler_config.json")
# Settings that would change the image and are not implemented, with the values that leave it as it is.
UNSUPPORTED = {
    "_class_name": "FlowMatchEulerDiscreteScheduler",
    "num_train_timesteps": 1000,
    "invert_sigmas": False,
    "shift_terminal": 0,
    "stochastic_sampling": False,
    "use_beta_sigmas": False,
    "use_exponential_sigmas": False,
    "use_karras_sigmas": False,
}


class SchedulerConfig(BaseModel):
    """The defaults are FIBO's."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    use_dynamic_shifting: bool = True
    shift: float = Field(default=1.0, gt=0)  # without dynamic shifting
    base_shift: float = 0.5
    max_shift: float = 1.15
    base_image_seq_len: int = 256
    max_image_seq_len: int = 4096
    time_shift_type: Literal["exponential", "linear"] = "exponential"


def scheduler_config(stated: dict[str, Any], source: Path) -> SchedulerConfig:
    stated = {name: value for name, value in stated.items() if value is not None}
    for name, neutral in UNSUPPORTED.items():
        if stated.get(name, neutral) != neutral:
            raise FiboError(
                f"{source} sets {name} to {stated[name]!r}, which this pack doesn't implement. Remove that setting "
                "to sample without it."
            )
    try:
        config = SchedulerConfig.model_validate({"use_dynamic_shifting": False} | stated)  # diffusers' default
    except ValidationError as error:
        mistake = error.errors()[0]
        raise FiboError(f"In {source}, {mistake['loc'][0]}: {mistake['msg'].lower()}.") from None
    if config.base_image_seq_len == config.max_image_seq_len:
        raise FiboError(f"In {source}, base_image_seq_len and max_image_seq_len must differ.")
    return config
