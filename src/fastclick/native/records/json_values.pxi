# Validates one JSON record and adds its nodes. Each function starts at the first byte of what it reads and returns
# the position after it, or NULL from `refuse`. Containers that no path enters are validated, but get no nodes.
#
# Two departures from RFC 8259: a string may hold invalid UTF-8, and raw control bytes other than a line feed.

cdef const char* TOO_DEEP = "nested more than the limit of 512 levels"
cdef const char* JSON_KEY_EXPECTED = "invalid JSON: expected a key in double quotes"
cdef const char* JSON_AFTER_MEMBER = "invalid JSON: expected ',' or '}'"
cdef const char* JSON_AFTER_ITEM = "invalid JSON: expected ',' or ']'"
cdef const char* JSON_UNKNOWN_ESCAPE = "invalid JSON: unknown escape in a string"
cdef const char* JSON_VALUE_EXPECTED = "invalid JSON: expected a value"

cdef enum:
    # Beside the ValueFlags that describe a string.
    HAS_ESCAPES = 256


cdef void json_start_block(Tree* tree) noexcept nogil:
    scanner_start(&tree.scanner, byte_set(b'"', b"\\", b'"', b'"', OR_CONTROL), tree.end)
    scanner_start(&tree.wide_scanner, byte_set(b'"', b"\\", b'"', b'"', OR_BELOW_SPACE), tree.end)


# Scalars

cdef const uint8_t* refuse_escape(Tree* tree, const uint8_t* at) noexcept nogil:
    if byte_at(tree, at + 1) != c"u":
        return refuse(tree, at + 1, JSON_UNKNOWN_ESCAPE)
    at += 2
    while hex_digit(byte_at(tree, at)) >= 0:
        at += 1
    return refuse(tree, at, "invalid JSON: expected four hexadecimal digits after \\u")


cdef const uint8_t* json_unusual_string(Tree* tree, const uint8_t* at, int* result) noexcept nogil:
    cdef Scanner* scanner = &tree.scanner
    cdef const uint8_t* end = tree.end
    cdef int flags = result[0], length
    cdef uint32_t code = 0
    tree.unusual_strings += 1
    while at < end and at[0] != c"\n":
        if at[0] == c"\\":
            length = read_json_escape(at, end, &code)
            if unlikely(length == 0):
                return refuse_escape(tree, at)
            flags |= HAS_ESCAPES
            if unlikely(code == 0 or 0xD800 <= code < 0xE000):
                flags &= ~CLEAN
            at += length
            if at < end and at[0] == c"\\":
                continue
        elif at[0] == c'"':
            result[0] = flags
            return at + 1
        else:
            flags &= ~CLEAN
            tree.control_bytes += at[0] < 32
            scanner = &tree.wide_scanner
            at += 1
        at = scan(scanner, at)
    return refuse(tree, at, "invalid JSON: a string is not closed on its line")


cdef inline const uint8_t* json_string(Tree* tree, const uint8_t* at, int* flags) noexcept nogil:
    flags[0] = CLEAN | QUOTED
    at = scan(&tree.scanner, at + 1)
    if likely(byte_at(tree, at) == c'"'):
        return at + 1
    return json_unusual_string(tree, at, flags)


cdef inline const uint8_t* json_digits(Tree* tree, const uint8_t* at) noexcept nogil:
    if unlikely(not is_digit(byte_at(tree, at))):
        return refuse(tree, at, "invalid JSON: expected a digit")
    at += 1
    while is_digit(byte_at(tree, at)):
        at += 1
    return at


cdef inline const uint8_t* json_number(Tree* tree, const uint8_t* at) noexcept nogil:
    at += at[0] == c"-"
    at = at + 1 if byte_at(tree, at) == c"0" else json_digits(tree, at)
    if at and byte_at(tree, at) == c".":
        at = json_digits(tree, at + 1)
    if at and byte_at(tree, at) | 32 == c"e":
        at = json_digits(tree, at + 1 + (byte_at(tree, at + 1) in b"+-"))
    return at


cdef inline const uint8_t* json_word(Tree* tree, const uint8_t* at, const char* word, Py_ssize_t size) noexcept nogil:
    if likely(tree.end - at >= size):
        return at + size if likely(memcmp(at, word, size) == 0) else refuse(tree, at, JSON_VALUE_EXPECTED)
    return refuse(tree, at if memcmp(at, word, tree.end - at) else tree.end, JSON_VALUE_EXPECTED)


cdef inline const uint8_t* json_unquoted(Tree* tree, const uint8_t* at, uint8_t* kind) noexcept nogil:
    cdef uint8_t first = byte_at(tree, at)
    if is_digit(first) or first == c"-":
        kind[0] = NUMBER
        return json_number(tree, at)
    if first == c"n":
        kind[0] = ABSENT
        return json_word(tree, at, "null", 4)
    kind[0] = BOOLEAN
    return json_word(tree, at, "true", 4) if first == c"t" else json_word(tree, at, "false", 5)


# Punctuation

cdef inline const uint8_t* json_space(const Tree* tree, const uint8_t* at) noexcept nogil:
    return at if likely(byte_at(tree, at) > 32) else skip_blanks(tree, at)


cdef inline const uint8_t* json_colon(Tree* tree, const uint8_t* at) noexcept nogil:
    at = json_space(tree, at)
    if unlikely(byte_at(tree, at) != c":"):
        return refuse(tree, at, "invalid JSON: expected ':' after a key")
    return json_space(tree, at + 1)


cdef inline const uint8_t* json_opening(Tree* tree, const uint8_t* at, int depth, bint* more) noexcept nogil:
    """Goes to a container's first entry or, with `more` false, past its end. `]` and `}` are two after `[` and `{`."""
    cdef uint8_t closing = at[0] + 2
    if unlikely(depth > MAX_DEPTH):
        return refuse(tree, at, TOO_DEEP)
    at = json_space(tree, at + 1)
    more[0] = byte_at(tree, at) != closing
    return at if more[0] else at + 1


cdef inline const uint8_t* json_separator(Tree* tree, const uint8_t* at, uint8_t closing, bint* more) noexcept nogil:
    """Goes to a container's next entry or, with `more` false, past its end."""
    if unlikely(byte_at(tree, at) != c","):
        at = json_space(tree, at)
        if byte_at(tree, at) == closing:
            more[0] = False
            return at + 1
        if byte_at(tree, at) != c",":
            return refuse(tree, at, JSON_AFTER_MEMBER if closing == c"}" else JSON_AFTER_ITEM)
    return json_space(tree, at + 1)


# Values that get no nodes

cdef inline const uint8_t* json_skip(Tree* tree, const uint8_t* at, int depth) noexcept nogil:
    cdef uint8_t first = byte_at(tree, at), kind
    cdef int flags
    if first == c'"':
        return json_string(tree, at, &flags)
    if first | 32 == c"{":  # or "["
        return json_skip_container(tree, at, depth + 1)
    return json_unquoted(tree, at, &kind)


cdef const uint8_t* json_skip_container(Tree* tree, const uint8_t* at, int depth) noexcept nogil:
    cdef uint8_t closing = at[0] + 2
    cdef bint more = False
    cdef int flags
    at = json_opening(tree, at, depth, &more)
    tree.lists_objects |= at != NULL and closing == c"]" and byte_at(tree, at) == c"{"
    while at and more:
        if closing == c"}":
            at = json_string(tree, at, &flags) if byte_at(tree, at) == c'"' else refuse(tree, at, JSON_KEY_EXPECTED)
            if at:
                at = json_colon(tree, at)
        if at:
            at = json_skip(tree, at, depth)
        if at:
            at = json_separator(tree, at, closing, &more)
    return at


# Values that get nodes

cdef const uint8_t* json_unexpected_key(Tree* tree, const uint8_t* at) noexcept nogil:
    cdef const uint8_t* text = at + 1
    cdef uint8_t* unescaped
    cdef Py_ssize_t size
    cdef int flags
    cdef int32_t name
    at = json_string(tree, at, &flags)
    if unlikely(at == NULL):
        return NULL
    size = at - 1 - text
    if likely(not flags & HAS_ESCAPES):
        name = intern_name(tree, text, size, tree.end - text)
    else:
        unescaped = scratch_space(tree, size)
        name = intern_name(tree, unescaped, unescaped_size(unescaped, text, size), size + SLACK) if unescaped else 0
    expect_after(tree, tree.last_name, name)
    tree.last_name = name
    return json_colon(tree, at)


cdef inline const uint8_t* json_key(Tree* tree, const uint8_t* at) noexcept nogil:
    """Goes past the colon, and leaves the key in `tree.last_name`."""
    cdef int32_t name
    cdef const uint8_t* after
    if unlikely(byte_at(tree, at) != c'"'):
        return refuse(tree, at, JSON_KEY_EXPECTED)
    name = expected_name(tree, at + 1)
    if likely(name):
        after = at + 1 + tree.names.entries[name].size
        if likely(is_pair(after, b'":')):
            tree.last_name = name
            return json_space(tree, after + 2)
    return json_unexpected_key(tree, at)


cdef inline const uint8_t* json_value(
    Tree* tree, const uint8_t* start, int32_t parent, int32_t name, int depth
) noexcept nogil:
    cdef int32_t index = add_node(tree, parent, name)
    cdef Node* node = &tree.nodes[index]
    cdef uint8_t first = byte_at(tree, start)
    cdef const uint8_t* at
    cdef int flags
    if likely(first == c'"'):
        at = json_string(tree, start, &flags)
        if likely(at != NULL):
            node.value.kind = STRING
            set_text(tree, &node.value, start + 1, at - 1, flags & ~HAS_ESCAPES)
            if unlikely(flags & HAS_ESCAPES):
                node.traits = ESCAPED
        return at
    if first | 32 == c"{":  # or "["
        return json_container(tree, start, index, depth + 1, name == 0 or tree.names.entries[name].traits & OPENED)
    at = json_unquoted(tree, start, &node.value.kind)
    if likely(at != NULL):
        set_text(tree, &node.value, start, at, CLEAN)
    return at


cdef const uint8_t* json_container(
    Tree* tree, const uint8_t* start, int32_t index, int depth, bint opened
) noexcept nogil:
    cdef int64_t control_bytes = tree.control_bytes, unusual_strings = tree.unusual_strings
    cdef const uint8_t* at
    cdef Node* node
    if not opened:
        at = json_skip_container(tree, start, depth)
    elif start[0] == c"{":
        at = json_members(tree, start, index, depth)
    else:
        at = json_items(tree, start, index, depth)
    if likely(at != NULL):
        node = &tree.nodes[index]
        node.shape = LEAF_NODE if not opened else OBJECT_NODE if start[0] == c"{" else ARRAY_NODE
        node.end = tree.count
        node.traits = ESCAPED if tree.control_bytes != control_bytes else 0
        node.value.kind = COMPOSITE
        set_text(tree, &node.value, start, at, CLEAN if tree.unusual_strings == unusual_strings else 0)
    return at


cdef inline const uint8_t* json_usual_members(Tree* tree, const uint8_t* at, int32_t parent, bint* more) noexcept nogil:
    """The fast path: takes members while each has a known key, a plain string or a number, and `,` or `}`.

    Its state is in local variables, so that from one member to the next nothing waits for a store.
    """
    cdef const Name* names = tree.names.entries
    cdef const Name* key
    cdef const uint8_t* limit = tree.padded_end
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef int32_t index = tree.count, room = tree.capacity, last = tree.last_name, name
    cdef Node* node = tree.nodes + index
    while likely(at < limit and index < room and at[0] == c'"'):
        name = names[last].follower
        key = &names[name]
        start = at + key.size + 3
        if unlikely(not (name and same_head(key.head, at + 1, key.size) and is_pair(start - 2, b'":'))):
            stop = scan(&tree.scanner, at + 1)
            name = find_name(&tree.names, at + 1, stop - at - 1, stop - at - 1 + NAME_HEAD) if stop < limit else 0
            if unlikely(name == 0 or not is_pair(stop, b'":')):
                break
            expect_after(tree, last, name)
            key, start = &names[name], stop + 2
        if unlikely(start[0] == c" "):
            start += 1
        if start[0] == c'"':
            stop = scan(&tree.scanner, start + 1)
            if unlikely(stop >= limit or stop[0] != c'"'):
                break
            set_usual(&node.value, start + 1, stop, STRING, QUOTED)
            stop += 1
        else:
            stop = json_number(tree, start) if is_digit(start[0]) else NULL
            if stop == NULL or stop >= limit:
                break
            set_usual(&node.value, start, stop, NUMBER, 0)
        if unlikely(stop[0] != c"," and stop[0] != c"}"):
            break
        set_leaf(node, index, parent, name, key.field)
        at, node, index, last = stop + 1, node + 1, index + 1, name
        if stop[0] == c"}":
            more[0] = False
            break
        if unlikely(at[0] <= 32):
            at = skip_blanks(tree, at)
    tree.count, tree.last_name = index, last
    return at


cdef const uint8_t* json_members(Tree* tree, const uint8_t* at, int32_t parent, int depth) noexcept nogil:
    cdef bint more = False
    at = json_opening(tree, at, depth, &more)
    while likely(at != NULL and more):
        at = json_usual_members(tree, at, parent, &more)
        if likely(not more):
            break
        at = json_key(tree, at)
        if likely(at != NULL):
            at = json_value(tree, at, parent, tree.last_name, depth)
        if likely(at != NULL):
            at = json_separator(tree, at, c"}", &more)
    return at


cdef const uint8_t* json_items(Tree* tree, const uint8_t* at, int32_t parent, int depth) noexcept nogil:
    cdef bint more = False
    at = json_opening(tree, at, depth, &more)
    tree.lists_objects |= at != NULL and byte_at(tree, at) == c"{"
    while at and more:
        at = json_value(tree, at, parent, 0, depth)
        if at:
            at = json_separator(tree, at, c"]", &more)
    return at


cdef inline const uint8_t* json_record(Tree* tree, const uint8_t* at) noexcept nogil:
    start_record(tree)
    if unlikely(at[0] != c"{"):
        return refuse(tree, at, "expected a JSON object")
    return json_container(tree, at, 0, 1, True)


# Unescaping

cdef inline Py_ssize_t unescaped_size(uint8_t* out, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """The escapes were valid, but a mapped file may have shrunk since; its reader reports that."""
    cdef Py_ssize_t written = json_unescape(out, data, size)
    return max(written, 0)


cdef Py_ssize_t escape_control_bytes(uint8_t* out, const uint8_t* data, Py_ssize_t size) noexcept nogil:
    """Makes a container valid JSON, where its strings hold raw control bytes."""
    cdef const char* digits = "0123456789abcdef"
    cdef Py_ssize_t at, written = 0
    cdef bint in_string = False, escaped = False
    for at in range(size):
        if in_string and data[at] < 32:
            memcpy(out + written, b"\\u00", 4)
            out[written + 4], out[written + 5] = digits[data[at] >> 4], digits[data[at] & 15]
            written += 6
        else:
            out[written] = data[at]
            written += 1
        in_string ^= data[at] == c'"' and not escaped
        escaped = data[at] == c"\\" and not escaped
    return written


cdef void json_unescape_node(Tree* tree, Node* node) noexcept nogil:
    cdef Value* value = &node.value
    cdef uint8_t* out = scratch_space(tree, value.size if value.kind == STRING else 6 * <Py_ssize_t>value.size)
    if out == NULL:
        value.kind = ABSENT
        return
    if value.kind == STRING:
        value.size = unescaped_size(out, value.data, value.size)
    else:
        value.size = escape_control_bytes(out, value.data, value.size)
    value.data, value.flags = out, value.flags | PADDED
