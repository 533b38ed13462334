"""`%kprofile_compare`."""

import os
from typing import Any

from IPython.core.error import UsageError

from gpuprof_nb.api import recent
from gpuprof_nb.api.result import Profile
from gpuprof_nb.api.studies import Scaling, compare
from gpuprof_nb.notebook import frontend, options
from gpuprof_nb.notebook.run import as_usage_error


def show_comparison(line: str) -> None:
    variables, words = frontend.connect().user_ns, options.command_words(line, str)
    if len(words) not in (0, 2):
        raise UsageError("%kprofile_compare takes two profiles, or none for the last two.")
    both = [_find(each, variables) for each in words] or recent.history()[-2:]
    if len(both) < 2:
        raise UsageError(f"Comparing needs two profiles, and this kernel has recorded {len(both)}.")
    with as_usage_error():
        compare(*both).show()


def _find(word: str, variables: dict[str, Any]) -> object:
    if isinstance(variables.get(word), Profile | Scaling):
        return variables[word]
    if named := [each for each in recent.history() if each.name == word]:
        return named[-1]
    if not os.path.exists(word):
        raise UsageError(f"{word!r} is not a variable that holds a profile, nor a recent profile's name, nor a file.")
    return word
