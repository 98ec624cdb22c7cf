# Where a malformed XML record ends: at its end tag or, if it has lost that, where the next record starts. In a document
# that also nests elements of a record's name, only tags that still pair up tell those from records.

cdef enum:
    XML_RUN = 32 << 10  # how far the tags after a record in doubt are followed


cdef struct XmlRecovery:
    Tree* tree
    int32_t parent  # of the records
    bint final
    bint nests      # elements of a record's name also occur inside records
    bint saw_end    # the answer depends on what follows the block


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


cdef bint next_tag(XmlRecovery* recovery, const uint8_t** at, LooseTag* tag) noexcept nogil:
    """Moves to the start of the first tag from `at` on. False if the block has no more."""
    at[0] = find_byte(recovery.tree, at[0], c"<")
    if at[0] < recovery.tree.end:
        tag[0] = loose_tag(recovery.tree, at[0])
        if recovery.final or not tag.cut:
            return True
    recovery.saw_end = True
    return False


cdef inline bint is_record_tag(const Tree* tree, LooseTag tag) noexcept nogil:
    return tag.name and tree.names.entries[tag.name].traits & RECORD_TAG


cdef bint only_records_follow(XmlRecovery* recovery, const uint8_t* at, Py_ssize_t reach) noexcept nogil:
    """False if the elements from `at` on are followed by an end tag that is not their parent's."""
    cdef const uint8_t* start = at
    cdef Py_ssize_t depth = 0
    cdef LooseTag tag
    while at - start <= min(reach, <Py_ssize_t>XML_RUN) and next_tag(recovery, &at, &tag):
        depth += tag.nesting
        if depth < 0:
            return tag.name and tag.name == recovery.parent
        at = tag.end
    return True


cdef const uint8_t* paired_end(XmlRecovery* recovery, const uint8_t* at) noexcept nogil:
    """Past the element at `at`, if its tags pair up and only text and attributes are wrong. Else NULL."""
    cdef Tree* tree = recovery.tree
    cdef const uint8_t* names[MAX_DEPTH]
    cdef const uint8_t* nested_at = NULL
    cdef Py_ssize_t depth = 0, size
    cdef LooseTag tag
    while not (nested_at and at - nested_at > tree.nesting_reach) and next_tag(recovery, &at, &tag):
        if depth and not nested_at and is_record_tag(tree, tag):
            nested_at = at
        if tag.nesting > 0 and tag.starts:
            if depth == MAX_DEPTH:
                return NULL
            names[depth] = at + 1
            depth += 1
        elif tag.nesting < 0:
            depth -= 1
            size = xml_name_end(tree, at + 2) - (at + 2)
            if depth < 0 or xml_name_end(tree, names[depth]) - names[depth] != size:
                return NULL
            if memcmp(names[depth], at + 2, size):
                return NULL
        at = tag.end
        if depth == 0:
            return at if tag.nesting or tag.starts and (at - 1)[0] == c">" else NULL
    return NULL


cdef const uint8_t* unpaired_end(XmlRecovery* recovery, const uint8_t* start) noexcept nogil:
    """Past a record's end tag, or where the next record or the parent's end tag is. NULL if that cannot be told."""
    cdef Tree* tree = recovery.tree
    cdef const uint8_t* at = start + 1
    cdef const uint8_t* opened = NULL  # the first thing inside the latest start tag
    cdef LooseTag tag
    while next_tag(recovery, &at, &tag):
        if tag.starts and is_record_tag(tree, tag):
            if recovery.nests or at == opened or not only_records_follow(recovery, at, tree.nesting_reach):
                return NULL
            return at
        if tag.nesting < 0 and is_record_tag(tree, tag):
            if not recovery.nests:
                return tag.end
        elif tag.nesting < 0 and tag.name and tag.name == recovery.parent:
            return at
        opened = skip_blanks(tree, tag.end) if tag.nesting > 0 else NULL
        at = tag.end
    return tree.end


cdef const uint8_t* malformed_xml_end(XmlRecovery* recovery, const uint8_t* start) noexcept nogil:
    """NULL if that cannot be told."""
    cdef const uint8_t* end = paired_end(recovery, start)
    if end and (not recovery.nests or only_records_follow(recovery, end, XML_RUN)):
        return end
    return unpaired_end(recovery, start)


cdef const uint8_t* headless_end(XmlRecovery* recovery, const uint8_t* end) noexcept nogil:
    """Stray text up to `end` may be left of a record that lost its start, whose other elements are no records."""
    cdef const uint8_t* at = end
    cdef LooseTag tag
    if recovery.nests:
        return unpaired_end(recovery, end - 1)
    while at - end <= XML_RUN and next_tag(recovery, &at, &tag):
        if is_record_tag(recovery.tree, tag) or tag.name == recovery.parent != 0:
            return tag.end if tag.nesting < 0 and tag.name != recovery.parent else end
        at = tag.end
    return end
