"""The pytest plugin's options. All else is imported only by a run that checks something."""

from collections.abc import Generator

import pytest

from causalcheck.options import OPTIONS, project_table

PREFIX = "--causal-"

ROOT = "causalcheck"
"""Starts each of our node ids, and is the name of each item's marker."""


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts in every module of a plugin's package, which on a fresh CI machine doubles
    # the time of a quick check. It has no public switch for a whole package.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("causalcheck")
    group = parser.getgroup("causalcheck", "causal masking")
    for name, keywords in OPTIONS.items():
        group.addoption(PREFIX + name, **keywords)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    """Adds the alias `--backend`, if it is used and if neither a plugin nor a conftest owns that name."""
    yield
    if _has_alias(args) and _has_alias(parser.parse_known_and_unknown_args(args)[1]):
        keywords = OPTIONS["backend"] | {"help": f"the same as {PREFIX}backend"}
        parser.getgroup("causalcheck").addoption("--backend", dest="causal_backend", **keywords)


def pytest_configure(config: pytest.Config) -> None:
    if _wanted(config):
        from causalcheck.plugin.session import register

        register(config)


def _has_alias(args: list[str]) -> bool:
    return any(str(arg).partition("=")[0] == "--backend" for arg in args)


def _wanted(config: pytest.Config) -> bool:
    """Whether an option or item of ours was given, or a run of the whole project finds our settings."""
    if config.option.help or not hasattr(config, "args_source"):
        return False
    if any(config.getoption(PREFIX + name) not in (None, False) for name in OPTIONS) or any(
        map(is_ours, config.args)
    ):
        return True
    try:
        return not paths_given(config) and project_table(config.invocation_params.dir) is not None
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def is_ours(nodeid: str) -> bool:
    return nodeid.startswith(f"{ROOT}::")


def paths_given(config: pytest.Config) -> bool:
    return config.args_source == pytest.Config.ArgsSource.ARGS and not all(map(is_ours, config.args))
