"""``save``, ``load`` and ``set_parameters`` for all three algorithms."""

import copy
import pickle
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

import torch as th
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file, recursive_getattr
from stable_baselines3.common.type_aliases import GymEnv

from sb3_pda import distributed
from sb3_pda.ppo_arguments import refuse_unknown
from sb3_pda.saving import plain_data
from sb3_pda.saving.files import read_model, replacing
from sb3_pda.saving.pickling import as_json
from sb3_pda.saving.snapshot import Snapshot, cloned, uncompiled
from sb3_pda.signatures import constructor_arguments

Self = TypeVar("Self", bound="SafelySaved")


class SafelySaved(OnPolicyAlgorithm):
    """SB3's zip file, written atomically, with the algorithm's name, a format version and plain-data settings."""

    #: The name in saved files. A user's subclass inherits it, so either class opens the other's files.
    algorithm: ClassVar[str]
    #: While an update runs: the model before it, and ``_n_updates`` then
    _before_update: tuple[Snapshot, int] | None = None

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

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_before_update"]

    def get_parameters(self) -> dict[str, dict]:
        """The state dicts. A signal handler that asks in the middle of an update gets those from before it."""
        parameters = super().get_parameters()
        if self._before_update is not None:
            snapshot = self._before_update[0]
            parameters = {name: snapshot.state_dict_of(recursive_getattr(self, name)) for name in parameters}
        return plain_data.encode(parameters)  # torch refuses to load a NumPy scalar among an optimiser's settings

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save as SB3 does. A save that fails or is killed leaves an earlier file whole. Only rank 0 writes."""
        if distributed.rank():
            return
        exclude, include = list(exclude or []), list(include or [])
        stand_in = copy.copy(self)
        attributes = vars(stand_in)
        attributes.update(self._saved_settings())
        if stand_in._before_update is not None:
            stand_in._n_updates = stand_in._before_update[1]
        in_torch_files = {name.split(".")[0] for names in self._get_torch_save_params() for name in names}
        left_out = {*exclude, *self._excluded_save_params()} - set(include)
        attributes.update({x: as_json(x, attributes[x]) for x in attributes.keys() - left_out - in_torch_files})
        with replacing(path, ".zip") as file:
            OnPolicyAlgorithm.save(stand_in, file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(
        cls: type[Self],
        path: Any,
        env: GymEnv | str | None = None,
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
        policy_kwargs = kwargs.pop("policy_kwargs", None)
        # What is replaced is never unpickled, so a keyword also rescues a file whose saved value cannot be rebuilt.
        replaced = (custom_objects or {}) | kwargs
        with warnings.catch_warnings():
            # SB3 would go on with the default, which silently drops an action set or a regulariser.
            warnings.filterwarnings("error", "Could not deserialize object")
            try:
                model = super().load(contents, env, device, replaced, print_system_info, force_reset, **kwargs)  # type: ignore[arg-type]
            except (UserWarning, ImportError) as error:
                raise ValueError(
                    f"{path} holds an object that cannot be rebuilt here. Import its module, or pass a "
                    "replacement as a keyword or in `custom_objects`; a KLPenalty's reference is also the "
                    f"`start_policy`. {error}"
                ) from error
        given, saved = (plain_data.tuples_as_lists(plain_data.encode(x)) for x in (policy_kwargs, model.policy_kwargs))
        if given is not None and given != saved:
            raise ValueError(f"`policy_kwargs` is {given}, but the weights were saved with {saved}. Leave it out.")
        return model

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """Take over weights, statistics and counters, all or none. From a file, nothing but tensors is unpickled."""
        if isinstance(load_path_or_dict, dict):
            # An optimiser would share the other model's moments.
            parameters = {name: cloned(own) if "optimizer" in name else own for name, own in load_path_or_dict.items()}
        else:
            parameters = _read_tensors(load_path_or_dict)
        if "policy" in parameters:  # either model may keep a second iterate that the other does not
            parameters = dict.fromkeys(self._policies(), parameters["policy"]) | parameters
            if "output_policy" not in self._policies():
                parameters.pop("output_policy", None)
        before = Snapshot(list(self._policies().values()))
        compiled, self.policy = self.policy, uncompiled(self.policy)
        try:
            super().set_parameters(self._with_own_kind_of_optimizer(parameters), exact_match, device)
            if not before.is_finite_now():
                raise ValueError("They hold NaN or infinity.")
        except (RuntimeError, ValueError, KeyError) as error:
            before.restore()
            raise ValueError(
                "The saved parameters do not fit this model. Give it the spaces, policy, `policy_kwargs`, "
                f"`start_policy` and kind of `prox` of the one that was saved. {error}"
            ) from error
        finally:
            self.policy = compiled

    def _with_own_kind_of_optimizer(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """An optimiser takes over from one of its kind. Adam cannot go on from SGD's state, so it starts afresh."""
        for name in parameters.keys() & {"policy.optimizer", "policy.critic_optimizer"}:
            own = recursive_getattr(self, name)
            if _settings_of_a_kind(own.defaults) != _settings_of_a_kind(parameters[name]["param_groups"][0]):
                parameters[name] = own.state_dict() | {"state": {}}
        return parameters


def _settings_of_a_kind(group: dict[str, Any]) -> set[str]:
    """The settings that tell torch's optimisers apart, and that no release of torch adds or drops."""
    return group.keys() & {"betas", "amsgrad", "momentum", "nesterov", "alpha", "rho", "lr_decay"}


def _read_tensors(path: Any) -> dict[str, Any]:
    try:
        return load_from_zip_file(read_model(path), load_data=False, device="cpu")[1]
    except pickle.UnpicklingError as error:
        raise ValueError(
            f"{path} hides other objects among its weights, which `save` never does. Discard it."
        ) from error
