# Validates one XML element and adds its nodes, with the conventions of json_values.pxi. An element's value is its
# text, or COMPOSITE if it has only child elements. Mixed content counts as text, and an empty element has no value.
#
# Departures from XML 1.0: control bytes and invalid UTF-8 pass, and names may start with a digit or repeat.

cdef enum:
    # Beside the ValueFlags and HAS_ESCAPES, for an element's content.
    HAS_TEXT = 512
    HAS_ELEMENTS = 1024

    # A record that has lost its end tag seems to contain the records after it, so it is given up this far past the
    # first of them: sooner once that has happened in the input, and never once a whole record has nested so.
    DOUBTFUL_NESTING = 1 << 20
    DISTRUSTED_NESTING = 4 << 10

cdef const char* XML_NOT_CLOSED = "invalid XML: an element is not closed"


cdef void xml_start_block(Tree* tree) noexcept nogil:
    tree.unclosed[0] = tree.unclosed[1] = tree.unclosed[2] = tree.end
    scanner_start(&tree.scanner, byte_set(b"<", b"&", b'"', b"'", OR_CONTROL), tree.end)
    scanner_start(&tree.wide_scanner, byte_set(b"<", b"&", b'"', b"'", OR_BELOW_SPACE), tree.end)


cdef const uint8_t* xml_unusual_text(Tree* tree, const uint8_t* at, uint8_t ending, int* flags) noexcept nogil:
    cdef Scanner* scanner = &tree.scanner
    cdef uint8_t character[8]
    cdef uint8_t* out
    while at < tree.end:
        if at[0] == ending:
            return at
        if at[0] == c"&":
            out = character
            at = xml_reference(tree, at, &out)
            if at == NULL:
                return NULL
            flags[0] |= HAS_ESCAPES
            if character[0] == 0 or character[0] == 0xFF:
                flags[0] &= ~CLEAN
        elif at[0] == c"<":
            return refuse(tree, at, "invalid XML: '<' inside the value of an attribute")
        else:
            if <int8_t>at[0] <= 0:
                flags[0] &= ~CLEAN
                scanner = &tree.wide_scanner
            elif at[0] == c"\r" or ending != c"<" and is_blank(at[0]):
                flags[0] |= HAS_ESCAPES
            at += 1
        at = scan(scanner, at)
    return refuse(tree, at, XML_NOT_CLOSED)


cdef inline const uint8_t* xml_text(Tree* tree, const uint8_t* at, uint8_t ending, int* flags) noexcept nogil:
    """Stops at `ending`: the closing quote of an attribute, or `<`."""
    at = scan(&tree.scanner, at)
    return at if likely(byte_at(tree, at) == ending) else xml_unusual_text(tree, at, ending, flags)


cdef inline void set_xml_text(
    Tree* tree, Node* node, const uint8_t* start, const uint8_t* stop, int flags
) noexcept nogil:
    node.value.kind = STRING
    set_text(tree, &node.value, start, stop, flags & CLEAN)
    node.traits |= ESCAPED if flags & HAS_ESCAPES else 0


cdef const uint8_t* xml_unexpected_name(Tree* tree, const uint8_t* start) noexcept nogil:
    cdef const uint8_t* at = xml_name_end(tree, start)
    cdef int32_t name
    if unlikely(at == start or at == tree.end):
        return refuse(tree, at, "invalid XML: expected a name")
    name = intern_name(tree, start, at - start, tree.end - start)
    expect_after(tree, tree.last_name, name)
    tree.last_name = name
    return at


cdef inline const uint8_t* xml_name(Tree* tree, const uint8_t* at) noexcept nogil:
    """Leaves the name in `tree.last_name`. The byte after it is in the block."""
    cdef int32_t name = expected_name(tree, at)
    cdef const uint8_t* after = at + tree.names.entries[name].size
    if likely(name and not is_name_byte(after[0])):
        tree.last_name = name
        return after
    return xml_unexpected_name(tree, at)


cdef const uint8_t* xml_spaced_equals(Tree* tree, const uint8_t* at) noexcept nogil:
    """Goes to the opening quote."""
    at = skip_blanks(tree, at)
    if byte_at(tree, at) != c"=":
        return refuse(tree, at, "invalid XML: expected '=' after the name of an attribute")
    at = skip_blanks(tree, at + 1)
    return at if byte_at(tree, at) in b"\"'" else refuse(tree, at, "invalid XML: expected a quoted value after '='")


cdef inline const uint8_t* xml_attribute(Tree* tree, const uint8_t* at, int32_t element) noexcept nogil:
    cdef const uint8_t* quote = xml_name(tree, at)
    cdef int flags = CLEAN
    cdef int32_t index
    if likely(quote != NULL):
        quote = quote + 1 if likely(has_prefix(tree, quote, '="', 2)) else xml_spaced_equals(tree, quote)
    at = xml_text(tree, quote + 1, quote[0], &flags) if likely(quote != NULL) else NULL
    if unlikely(at == NULL):
        return NULL
    if likely(not tree.names.entries[tree.last_name].traits & MARKUP_NAME):
        index = add_node(tree, element, tree.last_name)
        tree.nodes[index].traits = ATTRIBUTE
        set_xml_text(tree, &tree.nodes[index], quote + 1, at, flags)
    return at + 1


cdef inline const uint8_t* xml_usual_attributes(Tree* tree, const uint8_t* at, int32_t element) noexcept nogil:
    """The fast path, as in json_usual_members: takes attributes while each is ` expected="plain text"`."""
    cdef const Name* names = tree.names.entries
    cdef const Name* key
    cdef const uint8_t* limit = tree.padded_end
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef int32_t index = tree.count, room = tree.capacity, last = tree.last_name, name
    cdef Node* node = tree.nodes + index
    while likely(at < limit and index < room and at[0] == c" "):
        name = names[last].follower
        key = &names[name]
        start = at + key.size + 3
        if unlikely(not (name and same_head(key.head, at + 1, key.size) and is_pair(start - 2, b'="'))):
            break
        stop = scan(&tree.scanner, start)
        if unlikely(stop >= limit or stop[0] != c'"' or key.traits & MARKUP_NAME):
            break
        set_usual(&node.value, start, stop, STRING, 0)
        set_leaf(node, index, element, name, key.field)
        node.traits = ATTRIBUTE
        at, node, index, last = stop + 1, node + 1, index + 1, name
    tree.count, tree.last_name = index, last
    return at


cdef const uint8_t* xml_attributes(Tree* tree, const uint8_t* at, int32_t element) noexcept nogil:
    """Stops at the `>` or `/` that ends the start tag."""
    while likely(at != NULL):
        at = xml_usual_attributes(tree, at, element)
        if likely(not is_blank(byte_at(tree, at))):
            break
        at = skip_blanks(tree, at + 1)
        if byte_at(tree, at) in b"/>":
            break
        at = xml_attribute(tree, at, element)
    return at


cdef inline const uint8_t* xml_start_tag(Tree* tree, const uint8_t* at, int32_t element, bint* empty) noexcept nogil:
    """Reads from the end of the name to past the `>`."""
    if at[0] != c">":
        at = xml_attributes(tree, at, element) if at[0] != c"/" else at
        if unlikely(at == NULL):
            return NULL
        empty[0] = byte_at(tree, at) == c"/"
        at += empty[0]
        if unlikely(byte_at(tree, at) != c">"):
            return refuse(tree, at, "invalid XML: expected a space, '>' or '/>' in a tag")
    return at + 1


cdef inline const uint8_t* xml_end_tag(Tree* tree, const uint8_t* at, int32_t name) noexcept nogil:
    """`at` is at `</`."""
    cdef const uint8_t* after
    if likely(is_spelled(&tree.names, name, at + 2, tree.end - at - 2)):
        after = at + 2 + tree.names.entries[name].size
        if likely(byte_at(tree, after) == c">"):
            return after + 1
        after = skip_blanks(tree, after)
        if byte_at(tree, after) == c">":
            return after + 1
    after = skip_blanks(tree, xml_name_end(tree, at + 2))
    return refuse(tree, at if after < tree.end else after, "invalid XML: an end tag does not match its start tag")


cdef inline const uint8_t* xml_child(Tree* tree, const uint8_t* start, int32_t parent, int depth) noexcept nogil:
    cdef const uint8_t* at = xml_name(tree, start + 1)
    if unlikely(at == NULL):
        return NULL
    if unlikely(depth > MAX_DEPTH):
        return refuse(tree, start, TOO_DEEP)
    if unlikely(tree.last_name == tree.nodes[0].name) and tree.nested_at == NULL:
        tree.nested_at = start
    if unlikely(tree.nested_at != NULL) and start - tree.nested_at > tree.nesting_reach:
        return refuse(tree, start, XML_NOT_CLOSED)
    return xml_element(tree, at, add_node(tree, parent, tree.last_name), depth)


cdef inline const uint8_t* xml_usual_children(Tree* tree, const uint8_t* at, int32_t element) noexcept nogil:
    """The fast path: takes children while each is `<expected>plain text</expected>` or `<expected/>`."""
    cdef const Name* names = tree.names.entries
    cdef const Name* tag
    cdef const uint8_t* limit = tree.padded_end
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef int32_t index = tree.count, room = tree.capacity, last = tree.last_name, record = tree.nodes[0].name, name
    cdef Node* node = tree.nodes + index
    while likely(at < limit and index < room and at[0] == c"<"):
        name = names[last].follower
        tag = &names[name]
        start = at + tag.size + 2
        if not (name and name != record and same_head(tag.head, at + 1, tag.size)):
            break
        if (start - 1)[0] == c">":
            stop = scan(&tree.scanner, start)
            if not (
                stop < limit and is_pair(stop, b"</") and stop[tag.size + 2] == c">"
                and same_head(tag.head, stop + 2, tag.size)
            ):
                break
            set_usual(&node.value, start, stop, STRING if stop > start else ABSENT, 0)
            at = stop + tag.size + 3
        elif is_pair(start - 1, b"/>"):
            set_usual(&node.value, start, start, ABSENT, 0)
            at = start + 1
        else:
            break
        set_leaf(node, index, element, name, tag.field)
        node, index, last = node + 1, index + 1, name
        if unlikely(at[0] <= 32):
            at = skip_blanks(tree, at)
    tree.count, tree.last_name = index, last
    return at


cdef inline const uint8_t* xml_content(
    Tree* tree, const uint8_t* at, int32_t element, int depth, int* flags
) noexcept nogil:
    """Stops at the `</` of the element's end tag."""
    cdef const uint8_t* after
    while likely(at != NULL):
        if unlikely(byte_at(tree, at) <= 32):
            flags[0] |= HAS_ESCAPES  # it may be a carriage return
            at = skip_blanks(tree, at)
        if byte_at(tree, at) != c"<":
            flags[0] |= HAS_TEXT
            at = xml_text(tree, at, c"<", flags)
            if unlikely(at == NULL):
                break
        if byte_at(tree, at + 1) == c"/":
            break
        if unlikely(byte_at(tree, at + 1) in b"!?"):
            flags[0] = flags[0] & ~CLEAN | HAS_ESCAPES | (HAS_TEXT if starts_cdata(tree, at) else 0)
            at = xml_aside(tree, at)
        else:
            flags[0] = flags[0] & ~CLEAN | HAS_ESCAPES | HAS_ELEMENTS
            after = xml_usual_children(tree, at, element) if likely(depth < MAX_DEPTH) else at
            at = after if after > at else xml_child(tree, at, element, depth + 1)
    return at


cdef const uint8_t* xml_element(Tree* tree, const uint8_t* at, int32_t element, int depth) noexcept nogil:
    """Reads from the end of the name to past the end tag."""
    cdef const uint8_t* content
    cdef bint empty = False
    cdef int flags = CLEAN
    cdef Node* node
    at = content = xml_start_tag(tree, at, element, &empty)
    if at and not empty:
        at = xml_content(tree, at, element, depth, &flags)
    if unlikely(at == NULL):
        return NULL
    node = &tree.nodes[element]
    node.end = tree.count
    node.shape = OBJECT_NODE if tree.count > element + 1 or element == 0 else LEAF_NODE
    set_xml_text(tree, node, content, at, flags)
    if flags & HAS_ELEMENTS and not flags & HAS_TEXT:
        node.value.kind = COMPOSITE
        node.traits &= ~ESCAPED
    elif at == content or element == 0 and not flags & HAS_TEXT:
        node.value.kind = ABSENT
    return at if empty else xml_end_tag(tree, at, node.name)
