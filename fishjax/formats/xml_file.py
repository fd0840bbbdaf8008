"""An XML parser that keeps each element's line number, and refuses entities."""

import dataclasses
from pathlib import Path
from xml.parsers import expat

from fishjax.errors import InputError
from fishjax.formats.label_files import MAX_SMALL_BYTES
from fishjax.media.files import read_limited

_MAX_DEPTH = 32


@dataclasses.dataclass
class Element:
    tag: str
    where: str  # The file and the line, for messages.
    attributes: dict[str, str]
    children: list["Element"] = dataclasses.field(default_factory=list)
    text: str = ""

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str) -> "Element":
        """The first child with this tag, or else an empty one."""
        return next(iter(self.all(tag)), Element(tag, self.where, {}))


def read_xml(path: Path) -> Element:
    """The root element of a file."""
    parser, stack = expat.ParserCreate(), [Element("", "", {})]

    def here() -> str:
        return f"{path}, line {parser.CurrentLineNumber}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > _MAX_DEPTH:
            raise InputError(f"{here()}: elements are nested past the limit of {_MAX_DEPTH}.")
        stack[-1].children.append(element := Element(tag, here(), attributes))
        stack.append(element)

    def end(_: str) -> None:
        element = stack.pop()
        element.text = element.text.strip()

    def text(content: str) -> None:
        if not stack[-1].children:
            stack[-1].text += content

    def refuse(*_: object) -> None:
        raise InputError(f"{here()}: a label file may not declare entities.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler, parser.buffer_text = text, refuse, True
    try:
        parser.Parse(read_limited(path, MAX_SMALL_BYTES), True)
    except InputError:
        raise
    except expat.ExpatError as error:
        raise InputError(
            f"{path}, line {error.lineno}: {expat.ErrorString(error.code)}."
        ) from error
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}, line 1: {error}. Save it as UTF-8.") from error
    return stack[0].children[0]
