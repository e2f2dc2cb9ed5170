import subprocess
import sys

import pytest

from causalcheck.backends import faulty
from causalcheck.specs.errors import UsageError
from tests.subjects.faulty import FAULTS


@pytest.mark.parametrize("name", faulty.expand("faulty:all"))
def test_each_broken_subject_loads_and_says_what_is_wrong_with_it(name):
    assert faulty.load(name).about.summary == f"Broken on purpose. {faulty.catalogue()[name]}"


def test_each_broken_subject_is_among_the_faults_that_must_be_caught():
    assert faulty.catalogue().keys() <= FAULTS.keys()


def test_a_single_name_expands_to_itself():
    assert faulty.expand("faulty:no-mask") == ["faulty:no-mask"]


@pytest.mark.parametrize("use", [faulty.validate, faulty.load])
def test_a_mistyped_name_gets_the_nearest_one(use):
    with pytest.raises(UsageError, match="Did you mean zero-fill"):
        use("faulty:zero_fil")


def test_listing_the_subjects_imports_no_numpy():
    code = "import sys, causalcheck.backends.faulty as f; f.catalogue(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
