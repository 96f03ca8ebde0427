"""A `cached_property` that takes no lock.

Python 3.11's holds one lock for all instances, so fits in different threads wait for each other, and a process
that forks while it is held leaves a child that hangs.
"""

import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property:
        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __set_name__(self, owner, name):
            self.name = name

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.name, self.compute(instance))
