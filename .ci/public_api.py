"""Lists the public API, one line an item, from rustdoc's pages, the features and the flags.

Usage: public_api.py DOC_FOLDER BATCHLINE_BINARY
"""

import html
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
# An impl, a method, an associated item or a variant; or a field.
MEMBER = re.compile(
    r'<h[34] class="code-header">(.*?)</h[34]>|id="structfield\..*?<code>(.*?)</code>', re.DOTALL
)
VARIANT_FIELD = re.compile(r'id="variant\.(\w+)\.field\..*?<code>(.*?)</code>', re.DOTALL)
# A flag and its description, which may go on over deeply indented lines.
FLAG = re.compile(r"^ {2,6}((?:-\w, )?--[\w-]+)(.*(?:\n {7,}.*)*)", re.MULTILINE)
PROMISED_AUTO_TRAITS = re.compile(r" (Send|Sync) for ")
# Another crate's types: their members are its promise, and vary with its features.
FOREIGN = {"batch::bf16", "batch::f16"}


def plain(markup: str) -> str:
    markup = markup.replace('<div class="where">', " ").replace("ⓘ", "")
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
    return text.replace("( ", "(").replace(", )", ")").rstrip(",")


def members(page: str) -> Iterator[str]:
    """A type's own members, then its trait impls without their methods."""
    for section in page.split('<h2 id="')[1:]:
        name = section[: section.index('"')]
        if name.startswith(("deref-methods", "blanket-")):
            continue
        found = (plain(header or field) for header, field in MEMBER.findall(section))
        if name == "synthetic-implementations":
            yield from (line for line in found if PROMISED_AUTO_TRAITS.search(line))
        elif name in ("trait-implementations", "foreign-impls", "implementors"):
            yield from (line for line in found if line.startswith(("impl", "type")))
        elif name == "required-methods":
            yield from (f"required {line}" for line in found)
        else:
            # rustdoc shows how a constant is defined, unless that is a literal's arithmetic.
            yield from (re.sub(r"^(pub const \w+: \w+) = .*", r"\1", line) for line in found)


def items(docs: Path) -> Iterator[str]:
    for file in docs.rglob("*.*.html"):
        page = file.read_text()
        if declaration := DECLARATION.search(page):
            path = "::".join([*file.parent.relative_to(docs).parts, file.name.split(".")[1]])
            yield f"{path}: {plain(declaration[1]).split(' {')[0]}"
            if path in FOREIGN:
                continue
            yield from (f"{path}: {member}" for member in members(page))
            for variant, field in VARIANT_FIELD.findall(page):
                yield f"{path}: {variant}.{plain(field)}"
    for index in docs.rglob("index.html"):
        exports = re.findall(r'id="reexport\.\w+"><code>(.*?)</code>', index.read_text())
        yield from (f"{index.parent.name}: {plain(export)}" for export in exports)


def flags(binary: str) -> Iterator[str]:
    def help_of(*command: str) -> str:
        return subprocess.check_output([binary, *command, "-h"], text=True)

    for command in re.findall(r"^  (?!help)([a-z]+)  ", help_of(), re.MULTILINE):
        for flag, description in FLAG.findall(help_of(command)):
            yield f"command {command}: {flag}"
            for values in re.findall(r"\[possible values: (.*?)\]", plain(description)):
                yield from (f"command {command}: {flag} {value}" for value in values.split(", "))


def main() -> None:
    features = tomllib.loads(Path("Cargo.toml").read_text())["features"]
    lines = {*items(Path(sys.argv[1])), *flags(sys.argv[2]), *(f"feature: {f}" for f in features)}
    print("\n".join(sorted(lines)))


if __name__ == "__main__":
    main()
