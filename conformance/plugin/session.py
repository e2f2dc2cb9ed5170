"""The hooks of a pytest run that checks something.

`Checking` collects and runs the items. `Reporting` hears of their results and writes the files. A plain run
has both; under xdist each worker has the first, and the controller the second.
"""

from contextlib import ExitStack, closing

import pytest

from causalcheck.examination import LOAD
from causalcheck.gate.run import Gate, settle
from causalcheck.gate.settings import read_settings
from causalcheck.gate.signals import interruptible
from causalcheck.options import OPTIONS
from causalcheck.plugin import PREFIX, ROOT, is_ours, paths_given
from causalcheck.plugin.checking import Checking
from causalcheck.plugin.reporting import Reporting
from causalcheck.reports.text import printable
from causalcheck.specs.errors import CausalcheckError, UsageError
from causalcheck.suites import check_clause_names

_DRY_RUNS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "markers")
"""pytest's options under which no test runs, and so no file of ours is touched."""


def register(config: pytest.Config) -> None:
    """Adds our plugins to this run. Raises pytest's `UsageError` if a setting is wrong."""
    try:
        _register(config)
    except CausalcheckError as error:
        raise pytest.UsageError(printable(str(error))) from None


def _register(config: pytest.Config) -> None:
    options = {name.replace("-", "_"): config.getoption(PREFIX + name) for name in OPTIONS}
    picked = _picked(config)
    if picked:  # As with any test, a node id runs that item and no other of ours.
        options["backend"] = list(picked)
    named = options["backend"] is not None
    from_controller = getattr(config, "workerinput", None)
    reporting = from_controller is None and not any(config.getoption(name, False) for name in _DRY_RUNS)
    settings = (settle if named and reporting else read_settings)(options, PREFIX)
    if not named and not settings.backend:
        # Options that stand in `addopts` wait for a run that names a backend.
        if any(str(arg).startswith(PREFIX) for arg in config.invocation_params.args):
            raise UsageError(f"A {PREFIX} option was given, but no backend. Add --backend NAME.")
        return
    if not named and paths_given(config):
        return
    gate = Gate(settings)
    config.addinivalue_line("markers", "causalcheck: one clause of causalcheck's spec, on one subject")
    alone = named and not paths_given(config)
    config.args = [] if alone else [arg for arg in config.args if not is_ours(arg)]
    resources = ExitStack()
    config.add_cleanup(resources.close)
    resources.enter_context(interruptible())
    pool = resources.enter_context(closing(gate.pool(one_of=(from_controller or {}).get("workercount"))))
    checking = Checking(gate, pool, from_controller["causalcheck"] if from_controller else None, picked)
    config.pluginmanager.register(checking, "causalcheck-checking")
    if reporting:
        config.pluginmanager.register(Reporting(gate, checking, named, alone), "causalcheck-reporting")


def _picked(config: pytest.Config) -> dict[str, list[str]]:
    """The clauses that node ids such as `causalcheck::torch::golden` name, by subject."""
    picked: dict[str, list[str]] = {}
    for nodeid in filter(is_ours, config.args):
        subject, _, clause = nodeid.removeprefix(f"{ROOT}::").rpartition("::")
        if not subject:
            subject, clause = clause, LOAD
        check_clause_names({clause} - {LOAD}, nodeid)
        picked.setdefault(subject, []).append(clause)
    return picked
