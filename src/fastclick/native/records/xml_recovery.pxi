# Where a malformed XML record ends. If its own start and end tags balance, it ends there, so that an element of the
# same name nested in it is not taken for a record. If they do not, it was cut short, and ends at the next record.

cdef enum:
    # How far past the problem, and past the first tag that may start the next record, a balancing end tag is sought.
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
    cdef int32_t name = 0, depth = 1
    cdef Py_ssize_t reach = min(tree.nesting_reach, <Py_ssize_t>LONGEST_XML_RECOVERY)
    cdef bint has_content = False
    cdef LooseTag tag
    while at < tree.end:
        tag = loose_tag(tree, at)
        if tag.cut and not final:
            return NULL
        if at == start:
            name, has_content = tag.name, tag.nesting > 0
        elif tag.nesting < 0 and 0 != tag.name == parent != name:
            return next_record if next_record else at
        elif tag.name:
            if next_record == NULL and tag.starts and tree.names.entries[tag.name].traits & RECORD_TAG:
                next_record = at
            depth += tag.nesting if tag.name == name else 0
            if depth == 0:
                return tag.end if parent != name or next_record == NULL else next_record
        if next_record and (not has_content or at - max(next_record, problem_at) > reach):
            return next_record
        at = find_byte(tree, tag.end, c"<")
    if not final:
        return NULL
    return next_record if next_record else tree.end
