"""Recognises XML, its declared encoding, and which of its elements are the records."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from fastclick import _core
from fastclick.errors import InputError
from fastclick.formats.format import Format, NeedMore, field_key
from fastclick.formats.wrappers import is_identifier, is_wrapper_name
from fastclick.options import Reading

_XML = re.compile(rb"<(?:[?!]|[A-Za-z_\x80-\xff][\w.:\x80-\xff-]*(?:\s*/?>|\s+[\w.:\x80-\xff-]+\s*=|\s*\Z))")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]{1,40})["']""")
_WIDE_BOMS = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_SPREADSHEET = b"urn:schemas-microsoft-com:office:spreadsheet"
_MARKUP = re.compile(
    rb"""<(?:!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:]]>|\Z)|\?.*?(?:\?>|\Z)"""
    rb"""|(/?)([\w.:\x80-\xff-]++)((?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+)>)""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"""(?<!\S)([^\s=]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_HEADERS = frozenset(["siteinfo", "head", "header", "meta", "metadata", "schema"])
_LONGEST_OUTLINE = 1 << 20
_WRAPPER_DEPTH = 4
_FEW_CHILDREN = 16  # up to here, each repeat may cost a search through the head
_MANY_CHILDREN = 1000  # more than one record is likely to have


@dataclass(eq=False)
class _Element:
    tag: str
    attribute_text: bytes = b""
    children: list[_Element] = field(default_factory=list)
    closed: bool = False

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    def attributes(self) -> list[str]:
        names = (name.decode(errors="replace") for name in _ATTRIBUTE.findall(self.attribute_text))
        return [name for name in names if not name.startswith(("xml", "xsi:"))]

    def fields(self) -> set[str]:
        return {*self.attributes(), *(child.name for child in self.children)}

    def has_fields(self) -> bool:
        return bool(self.children or self.attributes())

    def is_identified(self) -> bool:
        return any(map(is_identifier, self.fields()))

    def is_plural_of(self, child: _Element) -> bool:
        singular = child.name.lower()
        return self.name.lower() in (f"{singular}s", f"{singular}es", f"{singular[:-1]}ies", f"{singular}list")


def refuse_wide_text(head: memoryview | bytes) -> None:
    for bom, encoding in _WIDE_BOMS.items():
        if head[: len(bom)] == bom:
            raise InputError(f"the file starts with a {encoding.upper()} byte order mark; use --encoding {encoding}")


def declared_encoding(head: memoryview | bytes) -> str | None:
    """The encoding that an XML declaration names, unless it is UTF-8."""
    refuse_wide_text(head)
    declaration = _DECLARED_ENCODING.match(head)
    if declaration is None:
        return None
    name = declaration[1].decode()
    try:
        is_ascii_based = "<?xml".encode(name) == b"<?xml"
    except LookupError, UnicodeError:
        raise InputError("name the encoding with --encoding; the XML declares an unknown one", name) from None
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says; .NET writes such files.
    return name if is_ascii_based and codecs.lookup(name).name not in ("utf-8", "ascii") else None


def looks_like_xml(head: bytes, start: int) -> bool:
    return _XML.match(head, start) is not None


def detect(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    record = reading.record or _record_path(head, start, final)
    make_parser = partial(_core.XmlParser, record=record)
    return Format("xml", replace(reading, format="xml", record=record), make_parser, has_closing=True)


def _record_path(head: bytes, start: int, final: bool) -> str:
    if head.find(_SPREADSHEET, 0, 1024) >= 0:
        raise InputError("the file is an Excel spreadsheet (XML); export it as CSV")
    roots = _outline(head, start)
    if not final and len(head) < _LONGEST_OUTLINE and not (roots and (roots[0].children or roots[0].closed)):
        raise NeedMore
    if not roots:
        return "/*"
    root = roots[0]
    if root.name.lower() == "html":
        raise InputError("the file is a web page, not data; a download may have failed")
    if len(roots) > 1 and not _is_named_as_wrapper(root) and head.count(b"<?xml ", 0, _LONGEST_OUTLINE) < 2:
        return "/*"
    return "/" + "/".join(_path_within(root, True) or ["*"])


def _outline(head: bytes, start: int) -> list[_Element]:
    """The first elements of the head: as few as decide which are records, since this runs once a file."""
    document = _Element("")
    stack = [document]
    for markup in _MARKUP.finditer(head, start, _LONGEST_OUTLINE):
        closing, tag, attributes = markup.groups()
        if tag is None:
            continue
        name = tag.decode(errors="replace")
        if closing:
            if any(element.tag == name for element in stack[-_WRAPPER_DEPTH:]):
                while (element := stack.pop()).tag != name:
                    element.closed = True
                element.closed = True
            continue
        element = _Element(name, attributes, closed=attributes.endswith(b"/"))
        stack[-1].children.append(element)
        if len(document.children) > 1 or (len(stack) == 2 and _is_decided(stack[1], head, markup.end())):
            break
        if not element.closed:
            stack.append(element)
    return document.children


def _is_decided(root: _Element, head: bytes, at: int) -> bool:
    """Whether the root's latest child shows it to be the one wrapper of the records."""
    *earlier, latest = root.children[-3:]
    if len(root.children) == 1:
        return root.is_plural_of(latest)
    if earlier[-1].tag != latest.tag:
        return False
    if len(root.children) > _FEW_CHILDREN or not earlier[-1].has_fields():
        return len(root.children) > _MANY_CHILDREN
    if _is_named_as_wrapper(root):
        return True
    closing = head.find(f"</{root.tag}>".encode(), at)
    return not root.is_identified() and (closing < 0 or head.find(b"<", closing + 1) < 0)


def _is_named_as_wrapper(element: _Element) -> bool:
    if not element.children:
        return False
    return element.is_plural_of(element.children[0]) or (
        is_wrapper_name(element.name) and element.children[0].has_fields() and not element.is_identified()
    )


def _path_within(element: _Element, is_root: bool, depth: int = _WRAPPER_DEPTH) -> list[str]:
    """The path from a wrapper to its records; empty if the element is itself a record."""
    children = element.children
    if not children:
        is_empty_wrapper = not element.is_identified() and (
            element.name.endswith("s") or is_wrapper_name(element.name) or (is_root and not element.attributes())
        )
        return [element.name, "*"] if is_empty_wrapper and is_root else []
    if element.is_plural_of(children[0]) and (is_root or not element.is_identified()):
        return [element.name, "*"] if is_root or children[0].has_fields() else []
    name, count = Counter(child.name for child in children).most_common(1)[0]
    model = next(child for child in children if child.name == name)
    if count > 1 and _repeats_are_records(element, model, count, is_root):
        return [element.name, _all_but(_headers_before(model, children))]
    if element.is_identified() and not (is_root and all(child.is_identified() for child in children)):
        return []
    content = [child for child in children if field_key(child.name) not in _HEADERS] or children
    inner = [path for child in content if depth > 1 and (path := _path_within(child, False, depth - 1))]
    if len(inner) == 1 and (len(content) == 1 or is_wrapper_name(element.name) or is_wrapper_name(inner[0][0])):
        return [element.name, *inner[0]]
    if is_root and is_wrapper_name(element.name) and content[-1].is_identified():
        return [element.name, _all_but(_headers_before(content[-1], children))]
    if is_root and (all(child.has_fields() for child in content) or not element.closed):
        return [element.name, _all_but([child.name for child in children if child not in content])]
    return []


def _repeats_are_records(element: _Element, model: _Element, count: int, is_root: bool) -> bool:
    if not model.has_fields():
        return is_root and count == len(element.children) and not element.attributes()
    if is_root:
        is_one_record = element.is_identified() and element.closed and count < len(element.children)
        return is_wrapper_name(element.name) or not is_one_record
    return not element.is_identified() and (2 * count >= len(element.children) or not element.closed)


def _headers_before(model: _Element, children: list[_Element]) -> list[str]:
    """The leading elements that have nothing in common with the records."""
    fields = model.fields()
    headers = []
    for child in children:
        if child is model or (child.fields() & fields and field_key(child.name) not in _HEADERS):
            break
        headers.append(child.name)
    return headers


def _all_but(headers: list[str]) -> str:
    return "!" + "|".join(dict.fromkeys(headers)) if headers else "*"
