"""Every public name has a numpydoc docstring whose parameters are those of its signature."""

import enum
import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

import steepest


def public_objects():
    for name in steepest.__all__:
        try:
            value = getattr(steepest, name)
        except ImportError:
            continue  # It needs an optional library.
        yield name, value
        for member, method in inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else ():
            if not member.startswith("_") and method.__module__.startswith("steepest"):
                yield f"{name}.{member}", method


OBJECTS = dict(public_objects())


@pytest.mark.parametrize("name", OBJECTS)
def test_the_docstring_matches_the_signature(name):
    value = OBJECTS[name]
    docstring = NumpyDocString(inspect.getdoc(value) or "")
    assert docstring["Summary"]
    if inspect.isclass(value) and issubclass(value, enum.Enum | Exception):
        return
    # A result is read, not made, so its fields are its attributes.
    sections = ("Parameters", "Other Parameters") if docstring["Parameters"] else ("Attributes",)
    entries = [entry for section in sections for entry in docstring[section]]
    documented = {each.strip("*\\ ") for entry in entries for each in entry.name.split(",")}
    taken = set(inspect.signature(value).parameters) - {"self"}
    assert all(entry.desc for entry in entries)
    assert documented == taken if docstring["Parameters"] else documented >= taken
