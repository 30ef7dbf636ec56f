"""The file of a policy on its own."""

from typing import Any

import torch as th
from stable_baselines3.common.policies import BasePolicy

from sb3_pda.saving import pickling, plain_data
from sb3_pda.saving.files import read_policy, replacing


def save_policy(policy: BasePolicy, path: Any) -> None:
    saved = {
        "state_dict": policy.state_dict(),
        "data": plain_data.encode(policy._get_constructor_parameters()),
        "class": next(filter(None, map(plain_data.public_name, type(policy).__mro__))),
        "format_version": plain_data.FORMAT_VERSION,
    }
    with replacing(path) as file:
        th.save(saved, file, pickle_module=pickling)


def load_policy(cls: type[BasePolicy], path: Any) -> Any:
    """The saved policy on the CPU. ``MlpPolicy``, as the base of all, opens the file of any built-in policy."""
    saved = th.load(read_policy(path), map_location="cpu", weights_only=False)
    plain_data.check_version(saved.get("format_version"), path)
    written_by = plain_data.public_class(saved["class"])
    try:
        policy = (written_by if issubclass(written_by, cls) else cls)(**plain_data.decode(saved["data"]))
        policy.load_state_dict(saved["state_dict"])
    except (RuntimeError, ValueError) as error:
        raise ValueError(
            f"{path} holds a {saved['class']} or a subclass of it, which does not fit {cls.__name__}. "
            f"Load it with the class that saved it. {error}"
        ) from error
    return policy
