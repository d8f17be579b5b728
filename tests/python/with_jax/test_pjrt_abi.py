"""Holds fakes/pjrt/abi.h to XLA's own header, which the TensorFlow backend's package has."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
OURS = ROOT / "fakes/pjrt/abi.h"
FIND_PACKAGE = "import importlib.util as util; print(util.find_spec('tensorflow').origin)"
PRELUDE = """
#include <cstdio>
#include <type_traits>
using namespace podsim::pjrt;
int failures = 0;
void Check(bool holds, const char* what) { if (!holds) { std::puts(what); ++failures; } }
template <typename Real, typename Whole, typename Part>
bool IsSame(const Whole& whole, const Part& part, size_t offset) {
  return size_t((const char*)&part - (const char*)&whole) == offset &&
         sizeof(Part) == sizeof(Real) &&
         std::is_pointer_v<Part> == std::is_pointer_v<Real>;
}
"""


@pytest.fixture(scope="module")
def header():
    found = subprocess.run(
        [ROOT / "tools/backends/start", "tensorflow", "--python", "-c", FIND_PACKAGE],
        capture_output=True,
        text=True,
        check=False,
    )
    if found.returncode == 69:
        pytest.skip("tools/backends/setup tensorflow installs the header")
    return Path(found.stdout.strip()).parent / "include/tensorflow/compiler/xla/pjrt/c/pjrt_c_api.h"


def fields_of(text, name):
    """After the two that every struct starts with. A union goes by its first member."""
    body = re.search(rf"struct PJRT_{name}(?:_Args)? {{(.*?)\n}};", text, re.DOTALL)[1]
    body = re.sub(r"union {([^;]*);.*?};", r"\1;", body, flags=re.DOTALL)
    declarations = body.split(";")[2:-1]
    return [re.search(r"\(\*(\w+)\)|(\w+)$", each.strip()).group(1, 2) for each in declarations]


def checks_of(text, name):
    real = f"PJRT_{name}_Args" if f"struct PJRT_{name}_Args " in text else f"PJRT_{name}"
    fields = [pointer or plain for pointer, plain in fields_of(text, real.removeprefix("PJRT_"))]
    yield f"{{ abi::{name} ours{{}}; auto& [{', '.join(['header', *fields])}] = ours;"
    yield f'Check(sizeof ours == sizeof({real}), "the size of {name}");'
    for field in fields:
        # A union is as large as its largest member.
        like = (
            f"decltype({field})"
            if name == "NamedValue" and field == "string_value"
            else f"decltype({real}::{field})"
        )
        yield f'Check(IsSame<{like}>(ours, {field}, offsetof({real}, {field})), "{name}.{field}");'
    yield "}"


def test_every_struct_entry_and_number_is_xlas(header, tmp_path):
    text = re.sub(r"//.*", "", header.read_text())
    ours = OURS.read_text()
    entries = re.findall(r"_PJRT_API_STRUCT_FIELD\(\s*PJRT_(\w+)\)", text)
    assert re.findall(r'"(\w+)"', ours.partition("kEntryNames =")[2]) == entries

    types = re.findall(r"PJRT_Buffer_Type_(\w+),", text)
    listed = re.findall(r'{(\d+), "(\w+)"', (ROOT / "fakes/pjrt/element_type.cc").read_text())
    assert listed == [(str(code), name.lower()) for code, name in enumerate(types)][1:]

    names = re.findall(r"^(?:using|struct) (\w+) [={]", ours, re.MULTILINE)
    names = [name for name in names if re.search(rf"struct PJRT_{name}(_Args)? {{", text)]
    sources = "".join(path.read_text() for path in (ROOT / "fakes/pjrt").glob("*.cc"))
    assert set(re.findall(r"PODSIM_PJRT_ENTRY\(\s*(\w+),", sources)) <= set(names)
    lines = [f'#include "{header}"', f'#include "{OURS}"', PRELUDE, "int main() {"]
    lines += [line for name in names for line in checks_of(text, name)]
    lines += [
        'Check(sizeof(abi::Table) == sizeof(PJRT_Api), "the size of the table");',
        "Check(offsetof(abi::Table, entries) == offsetof(PJRT_Api, PJRT_Error_Destroy),"
        ' "the first entry");',
        "Check(abi::kMajorVersion == PJRT_API_MAJOR && abi::kMinorVersion == PJRT_API_MINOR,"
        ' "the version");',
        "Check(int(abi::NamedValue::kFloat) == int(PJRT_NamedValue_kFloat),"
        ' "the types of values");',
        "return failures; }",
    ]
    (tmp_path / "check.cc").write_text("\n".join(lines))
    subprocess.run(["c++", "-std=c++20", "-w", "check.cc", "-o", "check"], cwd=tmp_path, check=True)
    checked = subprocess.run([tmp_path / "check"], capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout) == (0, "")
