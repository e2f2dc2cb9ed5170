"""`junit.xml`: a test suite for each subject, and a test case for each of its clauses."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from causalcheck.reports.matrix import Record, records
from causalcheck.reports.text import describe, gaps, gist, note, one_line, printable
from causalcheck.specs.result import Result, Run

_TAGS = {"fail": "failure", "error": "error", "unsupported": "skipped", "known": "skipped"}


def to_junit(run: Run) -> str:
    """The run as JUnit XML. If it is partial, or left a subject unchecked, an error says so."""
    root = Element("testsuites", name="causalcheck")
    root.extend([_suite(record, run.started) for record in records(run)])
    if reason := " ".join(gaps(run)):
        suite = SubElement(root, "testsuite", name="causalcheck")
        suite.append(_case(Result(subject="causalcheck", clause="run", outcome="error", message=reason)))
    for element in (root, *root):
        _count(element)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(record: Record, started: str) -> Element:
    column = record.column
    suite = Element("testsuite", name=one_line(record.name), timestamp=one_line(started))
    properties = SubElement(suite, "properties")
    for name, value in {
        "profile": column.profile,
        "seed": str(column.seed),
        "machine": column.machine,
        "device": column.about.device,
        **{f"version.{library}": version for library, version in column.about.versions.items()},
        **{f"observed.{clause}": reading.value for clause, reading in record.readings.items()},
    }.items():
        SubElement(properties, "property", name=one_line(name), value=one_line(value))
    suite.extend([_case(result) for result in record.results.values()])
    if column.about.notes:
        SubElement(suite, "system-out").text = "\n".join(map(note, column.about.notes))
    return suite


def _case(result: Result) -> Element:
    names = {"classname": one_line(result.subject), "name": one_line(result.clause)}
    case = Element("testcase", names, time=f"{result.seconds:.3f}")
    if tag := _TAGS.get(result.outcome):
        SubElement(case, tag, type=result.outcome, message=printable(gist(result))).text = describe(result)
    return case


def _count(element: Element) -> None:
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in totals.items():
        element.set(attribute, str(len(list(element.iter(tag)))))
    element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")
