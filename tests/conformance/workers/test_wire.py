import math

import numpy as np

from causalcheck.messages import Described, Event, Found
from causalcheck.specs.result import About, Finding
from causalcheck.workers.wire import decode, encode


def test_numpy_scalars_nan_and_lone_surrogates_cross_as_plain_values():
    sent = Finding(seen="\udc80\n", kind="leak", query=np.int64(3), case={"scale": np.float32("nan")})
    line = encode(Found((sent,)))
    (found,) = decode(line, Event).findings
    assert line.isascii() and "\n" not in line
    assert (found.seen, found.query, type(found.query)) == (sent.seen, 3, int)
    assert math.isnan(found.case["scale"])


def test_a_subclass_of_str_crosses_as_text():
    class Version(str):
        pass

    about = decode(encode(Described(About(versions={"torch": Version("2.13")}))), Event).about
    assert about.versions == {"torch": "2.13"}
