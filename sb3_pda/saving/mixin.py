"""``save``, ``load`` and ``set_parameters`` for all three algorithms."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

import torch as th
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv

from sb3_pda import distributed
from sb3_pda.policies import constructor_arguments
from sb3_pda.ppo_arguments import refuse_unknown
from sb3_pda.saving import plain_data
from sb3_pda.saving.files import read_model, replacing
from sb3_pda.saving.snapshot import Snapshot

Self = TypeVar("Self", bound="SafelySaved")


class SafelySaved(OnPolicyAlgorithm):
    """SB3's zip file, written atomically, with the algorithm's name, a format version and plain-data settings."""

    #: The name in saved files. A user's subclass inherits it, so either class opens the other's files.
    algorithm: ClassVar[str]

    def _policies(self) -> dict[str, Any]:
        """The policies that are saved and rolled back together, by attribute."""
        return {"policy": self.policy}

    def _saved_settings(self) -> dict[str, Any]:
        """Attributes whose saved value differs from the live one."""
        names = (constructor_arguments(type(self)) | {"policy_class"}) - set(self._excluded_save_params())
        settings = {name: value for name, value in vars(self).items() if name in names}
        return plain_data.encode(settings) | {"algorithm": self.algorithm, "format_version": plain_data.FORMAT_VERSION}

    def _decode_settings(self) -> None:
        for name in (constructor_arguments(type(self)) | {"policy_class"}) & vars(self).keys() - {"env", "policy"}:
            setattr(self, name, plain_data.decode(getattr(self, name)))

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return [*self._policies(), "policy.optimizer", "policy.critic_optimizer"], []

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save as SB3 does. A save that fails or is killed leaves an earlier file whole. Only rank 0 writes."""
        if distributed.rank():
            return
        stand_in = copy.copy(self)
        vars(stand_in).update(self._saved_settings())
        with replacing(path, ".zip") as file:
            OnPolicyAlgorithm.save(stand_in, file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(
        cls: type[Self],
        path: Any,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load as SB3 does, with ``kwargs`` replacing saved settings. This unpickles: load trusted files only."""
        refuse_unknown(f"`{cls.algorithm}.load`", kwargs, constructor_arguments(cls) - {"policy", "_init_setup_model"})
        if "stats_window_size" in kwargs:
            kwargs["_stats_window_size"] = kwargs.pop("stats_window_size")
        contents = read_model(path, (cls.algorithm,))
        with warnings.catch_warnings():
            # SB3 would go on with the default, which silently drops an action set or a regulariser.
            warnings.filterwarnings("error", "Could not deserialize object")
            try:
                arguments = (contents, env, device, custom_objects, print_system_info, force_reset)
                return super().load(*arguments, **plain_data.encode(kwargs))
            except (UserWarning, ImportError) as error:
                raise ValueError(
                    f"{path} holds an object that cannot be rebuilt here. Import its module, or pass a "
                    f"replacement in `custom_objects`. {error}"
                ) from error

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """Take over weights, statistics and counters, all or none. From a file, nothing but tensors is unpickled."""
        if isinstance(load_path_or_dict, dict):
            parameters = copy.deepcopy(load_path_or_dict)  # an optimiser would share the other model's moments
        else:
            parameters = load_from_zip_file(read_model(load_path_or_dict), load_data=False, device="cpu")[1]
        if "policy" in parameters:  # either model may keep a second iterate that the other does not
            parameters = dict.fromkeys(self._policies(), parameters["policy"]) | parameters
            if "output_policy" not in self._policies():
                parameters.pop("output_policy", None)
        before = Snapshot(list(self._policies().values()))
        compiled, self.policy = self.policy, getattr(self.policy, "_orig_mod", self.policy)
        try:
            super().set_parameters(parameters, exact_match, device)
        except (RuntimeError, ValueError) as error:
            before.restore()
            raise ValueError(
                "The saved parameters do not fit this model. Give it the spaces, policy, `policy_kwargs` and "
                f"kind of `prox` of the one that was saved. {error}"
            ) from error
        finally:
            self.policy = compiled
