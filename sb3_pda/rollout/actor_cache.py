"""The actor behind ``predict``. Building one takes about as long as acting, so it is kept while it is up to date."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import torch as th

from sb3_pda.prox.arrays import as_numpy
from sb3_pda.rollout.actor import Actor

if TYPE_CHECKING:
    from sb3_pda.policies import ProxPolicy

TABLES = ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks")


class _Watched:
    """An actor, with all that it was built from: which modules and tensors, at what addresses, and some values."""

    def __init__(self, policy: "ProxPolicy", rows: int) -> None:
        self.actor = Actor(policy, rows)
        derived_from = [*policy.head.modules(), policy.running_sum, *policy.encoder.modules()]
        modules = [*derived_from, *policy.score_net.modules()]
        self.tables = [policy._modules, *(vars(module)[name] for module in modules for name in TABLES)]
        self.members = self._members()  # held, so that no new object can get one of their ids
        self.tensors = [member for member in self.members if isinstance(member, th.Tensor)]
        # The actor has views of the network's weights, so it follows their values by itself.
        self.views = [as_numpy(x) for own in derived_from for x in (*own.parameters(False), *own.buffers(False))]
        self.built_from = self._fingerprint()

    def is_current(self) -> bool:
        return self._fingerprint() == self.built_from

    def _members(self) -> list[Any]:
        return [*chain.from_iterable(table.values() for table in filter(None, self.tables))]

    def _fingerprint(self) -> list[Any]:
        return [*map(id, self._members()), *map(th.Tensor.data_ptr, self.tensors), *[x.tobytes() for x in self.views]]


class ActorCache:
    """Gives an actor for the policy as it is now, however a user has changed it. Copies and pickles start empty."""

    def __init__(self) -> None:
        self.kept: _Watched | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ActorCache, ()

    def get(self, policy: "ProxPolicy", rows: int) -> Actor:
        kept = self.kept
        if kept is not None and kept.actor.rows == rows and kept.is_current():
            return kept.actor
        if policy.device.type != "cpu":  # NumPy has only copies of its tensors, which would not show a change
            return Actor(policy, rows)
        kept = self.kept = _Watched(policy, rows)
        return kept.actor
