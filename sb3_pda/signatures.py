"""Which arguments a constructor takes."""

import inspect
from functools import lru_cache


@lru_cache
def constructor_arguments(cls: type) -> frozenset[str]:
    """The named arguments of ``cls`` and of the bases in this package to which it passes the rest."""
    bases = [base for base in cls.__mro__ if "__init__" in vars(base)]
    own = [base for base in bases if not base.__module__.startswith(("stable_baselines3", "torch"))]
    parameters = (p for base in own for p in inspect.signature(base.__init__).parameters.values())  # type: ignore[misc]
    return frozenset(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)) - {"self"}
