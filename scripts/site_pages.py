"""A MkDocs hook that adds the pages kept outside docs/, and a reference page for each group of public names."""

import inspect
from pathlib import Path

from mkdocs.structure.files import File

import steepest

ROOT = Path(__file__).parents[1]
TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "CHANGELOG.md": "changelog.md"}
# Each page has the names that come from these modules, unless an earlier page took them.
GROUPS = {
    "functions": ("Functions and curves", ("functions",)),
    "models": ("Models", ("linear", "files")),
    "networks": ("Networks", ("networks",)),
    "methods": ("Rules and schedules", ("core.rules", "core.schedules")),
    "results": ("Results and errors", ("",)),
}


def on_files(files, config):
    for source, name in TOP_PAGES.items():
        files.append(File.generated(config, name, content=(ROOT / source).read_text("utf-8")))
    left = [getattr(steepest, name) for name in steepest.__all__]
    for page, (title, modules) in GROUPS.items():
        own = [value for value in left if value.__module__.removeprefix("steepest.").startswith(modules)]
        left = [value for value in left if value not in own]
        text = "\n\n".join([f"# {title}", *map(_entry, own)])
        files.append(File.generated(config, f"reference/{page}.md", content=text))
    return files


def on_page_markdown(markdown, **others):
    """Links are written for the repository, where those pages lie one folder up."""
    for source, name in TOP_PAGES.items():
        markdown = markdown.replace(f"](../{source})", f"]({name})").replace(f"]({source})", f"]({name})")
    return markdown.replace("](docs/", "](").replace("[MIT licence](LICENSE)", "MIT licence")


def _entry(value):
    """Of a class's members, those that we wrote and documented: not all of scikit-learn's or PyTorch's."""
    members = []
    for name, member in inspect.getmembers(value) if inspect.isclass(value) else ():
        function = getattr(member, "fget", member)
        ours = inspect.isfunction(function) and function.__module__.startswith("steepest")
        if ours and function.__doc__ and not name.startswith("_"):
            members.append(name)
    options = f"members: {members}\n      inherited_members: true"
    return f"::: {value.__module__}.{value.__name__}\n    options:\n      {options}"
