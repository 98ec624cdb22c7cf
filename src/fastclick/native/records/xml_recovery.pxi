# Where a malformed XML record ends: at its end tag or, if it has lost that, where the next record starts. An element
# with a record's name may also be nested in the bad one; it is, if the elements from it on are followed by an end
# tag other than that of the records' parent.

cdef enum:
    # How far such an end tag is sought, past both the problem and the element in doubt.
    LONGEST_XML_RECOVERY = 32 << 10


cdef struct LooseTag:
    int32_t name      # 0 if it has none that was seen before
    int nesting       # 1 for a start tag, -1 for an end tag, else 0
    bint starts
    bint cut          # by the end of the block
    const uint8_t* end


cdef LooseTag loose_tag(Tree* tree, const uint8_t* start) noexcept nogil:
    """Reads a tag that may be damaged: it ends at its last `>` before the next `<`, whatever its quotes."""
    cdef bint closing = byte_at(tree, start + 1) == c"/"
    cdef const uint8_t* name = start + 1 + closing
    cdef const uint8_t* name_end = xml_name_end(tree, name)
    cdef const uint8_t* following = find_byte(tree, name_end, c"<")
    cdef const uint8_t* at = following
    cdef LooseTag tag = LooseTag(0, 0, False, following == tree.end, following)
    if byte_at(tree, start + 1) in b"!?":
        at = xml_aside(tree, start)
        tag.cut, tag.end = at == NULL and tree.problem_at == tree.end, at if at else following
        return tag
    tag.name = find_name(&tree.names, name, name_end - name, tree.end - name)
    tag.starts = not closing and name_end > name
    while at > name_end and (at - 1)[0] != c">":
        at -= 1
    if at > name_end:
        tag.end = <const uint8_t*>memchr(name_end, c">", at - name_end) + 1 if closing else at
        tag.nesting = -1 if closing else (at - 2)[0] != c"/"
    return tag


cdef const uint8_t* malformed_xml_end(Tree* tree, const uint8_t* start, int32_t parent, bint final) noexcept nogil:
    """NULL if the answer depends on bytes past the end of a block that is not the last."""
    cdef const uint8_t* problem_at = tree.problem_at
    cdef const uint8_t* at = start
    cdef const uint8_t* next_record = NULL
    cdef int32_t name = 0, depth = 0
    cdef Py_ssize_t reach = min(tree.nesting_reach, <Py_ssize_t>LONGEST_XML_RECOVERY)
    cdef bint records_nest = tree.nesting_reach == MAX_RECORD, may_nest = False
    cdef const uint8_t* opened = NULL  # the first thing inside the latest start tag
    cdef bint looks_nested = False
    cdef LooseTag tag
    while at < tree.end:
        tag = loose_tag(tree, at)
        if tag.cut and not final:
            return NULL
        if at == start:
            name, may_nest = tag.name, tag.nesting > 0 or records_nest
        elif next_record and depth + tag.nesting >= 0:
            depth += tag.nesting
        elif tag.nesting < 0:
            if tag.name and tag.name == parent and (next_record or parent != name):
                return next_record if next_record else at
            if tag.name and tag.name == name:
                return tag.end
            next_record = NULL
        elif tag.starts and tree.names.entries[tag.name].traits & RECORD_TAG:
            next_record, depth = at, tag.nesting
            looks_nested = at == opened or parent and records_nest
        if next_record and (not may_nest or at - max(next_record, problem_at) > reach):
            return next_record
        opened = skip_blanks(tree, tag.end) if tag.nesting > 0 and at > start else NULL
        at = find_byte(tree, tag.end, c"<")
    if not final:
        return NULL
    # In a document that is simply cut off, what was read as nested is nested.
    if next_record == NULL or problem_at == tree.end and looks_nested:
        return tree.end
    return next_record
