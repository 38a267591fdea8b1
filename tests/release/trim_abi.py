"""trim_abi.py PINNED BUILT PINNED_OUT BUILT_OUT: takes the allowed additions out of two ABIs.

Those are fields in place of reserved ones, and fields at the end of a struct that may grow.
Whatever abidiff then finds is a break.
"""

import math
import sys
from xml.etree import ElementTree

# The caller passes their size, or only reads one that the library has made.
MAY_GROW = {
    "rpkv_options",
    "rpkv_server_options",
    "rpkv_store_stats",
    "rpkv_handle_counters",
    "rpkv_group_info",
    "rpkv_result",
    "rpkv_progress",
}


def structs_of(tree):
    return [struct for struct in tree.iter("class-decl") if struct.get("size-in-bits")]


def offset_of(field):
    return int(field.get("layout-offset-in-bits"))


def name_of(field):
    return field.find("var-decl").get("name")


def open_spans(struct):
    """The ranges of bits in which a later release may put fields."""
    fields = struct.findall("data-member")
    size = int(struct.get("size-in-bits"))
    ends = [offset_of(field) for field in fields[1:]] + [size]
    spans = [
        (offset_of(field), end)
        for field, end in zip(fields, ends)
        if name_of(field).startswith("reserved")
    ]
    return spans + [(size, math.inf)] if struct.get("name") in MAY_GROW else spans


def trim(struct, spans, size):
    for field in struct.findall("data-member"):
        if any(start <= offset_of(field) < end for start, end in spans):
            struct.remove(field)
    if struct.get("name") in MAY_GROW:
        struct.set("size-in-bits", str(min(size, int(struct.get("size-in-bits")))))


trees = [ElementTree.parse(path) for path in sys.argv[1:3]]
released = {
    struct.get("name"): (open_spans(struct), int(struct.get("size-in-bits")))
    for struct in structs_of(trees[0])
}
for tree, path in zip(trees, sys.argv[3:5], strict=True):
    for struct in structs_of(tree):
        if struct.get("name") in released:
            trim(struct, *released[struct.get("name")])
    # Newer releases of abidw give each type a hash, which would now be stale.
    for element in tree.iter():
        element.attrib.pop("hash", None)
    tree.write(path)
