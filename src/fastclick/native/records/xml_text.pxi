# XML's character data: references, CDATA sections, comments and processing instructions, and unescaping.
# The only entities are those of XML and HTML. A DTD is never read, so nothing expands to more than two characters.

cdef enum Aside:
    INSTRUCTION_ASIDE
    COMMENT_ASIDE
    CDATA_ASIDE

cdef Names html_entities  # an entity's `local` is its text, which is stored as a name that starts with "="
cdef bint html_entities_loaded = False


cdef int load_html_entities() except -1:
    global html_entities_loaded
    cdef Names loaded
    cdef int32_t name, text
    if html_entities_loaded:
        return 0
    from html.entities import html5
    memset(&loaded, 0, sizeof(loaded))
    names_setup(&loaded)
    for entity, replacement in html5.items():
        if entity.endswith(";"):
            name = number_name(&loaded, entity.removesuffix(";").encode())
            text = number_name(&loaded, f"={replacement}".encode())
            loaded.entries[name].local = text
    # Another thread may have got here first, during the import, and be parsing with its table.
    if html_entities_loaded:
        names_release(&loaded)
    else:
        memcpy(&html_entities, &loaded, sizeof(loaded))
        html_entities_loaded = True
    return 0


cdef inline bint is_name_byte(uint8_t byte) noexcept nogil:
    # The masks hold "-.0-9:" and "A-Z_a-z".
    cdef uint64_t members = 0x07FFFFFE87FFFFFEULL if byte & 64 else 0x07FF600000000000ULL
    return byte >= 128 or (members >> (byte & 63)) & 1


cdef inline const uint8_t* xml_name_end(const Tree* tree, const uint8_t* at) noexcept nogil:
    while at < tree.end and is_name_byte(at[0]):
        at += 1
    return at


cdef const uint8_t* xml_character(Tree* tree, const uint8_t* at, uint8_t** out) noexcept nogil:
    """Reads what follows `&#`."""
    cdef int base = 16 if byte_at(tree, at) | 32 == c"x" else 10, digit
    cdef const uint8_t* digits = at + (base == 16)
    cdef uint32_t code = 0
    at = digits
    while True:
        digit = hex_digit(byte_at(tree, at))
        if not 0 <= digit < base:
            break
        code = min(code * base + digit, <uint32_t>0x110000)
        at += 1
    if at == digits or byte_at(tree, at) != c";":
        return refuse(tree, at, "invalid XML: expected digits and ';' after '&#'")
    out[0] += write_utf8(out[0], code)
    return at + 1


cdef const uint8_t* xml_entity(Tree* tree, const uint8_t* name, uint8_t** out) noexcept nogil:
    """Reads what follows `&`."""
    cdef const uint8_t* at = xml_name_end(tree, name)
    cdef int32_t text
    if at == name or byte_at(tree, at) != c";":
        return refuse(tree, at, "invalid XML: '&' must be written as '&amp;'")
    text = html_entities.entries[find_name(&html_entities, name, at - name, tree.end - name)].local
    if text == 0:
        return refuse(tree, at, "invalid XML: an entity that neither XML nor HTML defines; a DTD is never read")
    memcpy(out[0], name_text(&html_entities, text) + 1, html_entities.entries[text].size - 1)
    out[0] += html_entities.entries[text].size - 1
    return at + 1


cdef inline const uint8_t* xml_reference(Tree* tree, const uint8_t* at, uint8_t** out) noexcept nogil:
    """Writes up to 8 bytes, and never more than twice as many as it reads."""
    cdef uint8_t byte
    if has_prefix(tree, at, "&amp;", 5):
        byte, at = c"&", at + 5
    elif has_prefix(tree, at, "&lt;", 4) or has_prefix(tree, at, "&gt;", 4):
        byte, at = c"<" if at[1] == c"l" else c">", at + 4
    elif has_prefix(tree, at, "&quot;", 6):
        byte, at = c'"', at + 6
    elif byte_at(tree, at + 1) == c"#":
        return xml_character(tree, at + 2, out)
    else:
        return xml_entity(tree, at + 1, out)
    out[0][0] = byte
    out[0] += 1
    return at


cdef const uint8_t* skip_past(Tree* tree, const uint8_t* start, Aside aside) noexcept nogil:
    """A failed search is remembered, or each of many unclosed comments would search the whole block again."""
    cdef const char* ending = b"?>" if aside == INSTRUCTION_ASIDE else b"-->" if aside == COMMENT_ASIDE else b"]]>"
    cdef Py_ssize_t size = 2 if aside == INSTRUCTION_ASIDE else 3
    cdef const uint8_t* at = find_byte(tree, start, c">") if start < tree.unclosed[<int>aside] else tree.end
    while at < tree.end:
        at += 1
        if at - start >= size and memcmp(at - size, ending, size) == 0:
            return at
        at = find_byte(tree, at, c">")
    tree.unclosed[<int>aside] = min(start, tree.unclosed[<int>aside])
    return refuse(tree, at, "invalid XML: a comment, CDATA section or processing instruction is not closed")


cdef inline bint starts_cdata(const Tree* tree, const uint8_t* at) noexcept nogil:
    return has_prefix(tree, at, "<![CDATA[", 9)


cdef const uint8_t* xml_aside(Tree* tree, const uint8_t* at) noexcept nogil:
    """Goes past a comment, CDATA section or processing instruction; `at` is at `<!` or `<?`."""
    if at[1] == c"?":
        return skip_past(tree, at + 2, INSTRUCTION_ASIDE)
    if has_prefix(tree, at, "<!--", 4):
        return skip_past(tree, at + 4, COMMENT_ASIDE)
    if starts_cdata(tree, at):
        return skip_past(tree, at + 9, CDATA_ASIDE)
    return refuse(tree, at if tree.end - at >= 9 else tree.end, "invalid XML: expected a comment or CDATA after '<!'")


cdef const uint8_t* xml_tag_end(Tree* tree, const uint8_t* at) noexcept nogil:
    """Goes past the first `>`, or to the first `[`, that is not in quotes."""
    while at < tree.end and at[0] != c"[":
        if at[0] == c">":
            return at + 1
        if at[0] in b"\"'":
            at = find_byte(tree, at + 1, at[0])
        at += at < tree.end
    return at if at < tree.end else refuse(tree, at, "invalid XML: a declaration is not closed")


# Unescaping text that is known to be well formed

cdef inline uint64_t bytes_below(uint64_t word, uint8_t limit) noexcept nogil:
    """Sets the top bit of the first byte that is less than `limit`; later bits may be wrong."""
    return (word - <uint64_t>0x0101010101010101ULL * limit) & ~word & <uint64_t>0x8080808080808080ULL


cdef inline const uint8_t* copy_ordinary(const uint8_t* at, const uint8_t* end, uint8_t** out) noexcept nogil:
    """Copies up to the next `&`, `<` or white space other than a space."""
    cdef uint8_t* cursor = out[0]
    cdef uint64_t word, found
    while end - at >= 8:
        word = load_word(at)
        memcpy(cursor, &word, 8)
        found = (
            bytes_below(word ^ <uint64_t>0x2626262626262626ULL, 1)
            | bytes_below(word ^ <uint64_t>0x3C3C3C3C3C3C3C3CULL, 1)
            | bytes_below(word, 14)
        )
        if found:
            out[0] = cursor + (lowest_bit(found) >> 3)
            return at + (lowest_bit(found) >> 3)
        at, cursor = at + 8, cursor + 8
    while at < end and at[0] >= 14 and at[0] not in b"&<":
        cursor[0] = at[0]
        at, cursor = at + 1, cursor + 1
    out[0] = cursor
    return at


cdef inline const uint8_t* copy_normalised(
    const uint8_t* at, const uint8_t* end, uint8_t** out, bint in_attribute
) noexcept nogil:
    """Copies one byte. CR LF and CR are a line feed; in an attribute, that and a tab are a space."""
    cdef uint8_t byte = at[0]
    if byte == c"\r":
        byte = c"\n"
        at += at + 1 < end and at[1] == c"\n"
    out[0][0] = c" " if in_attribute and is_blank(byte) else byte
    out[0] += 1
    return at + 1


cdef const uint8_t* copy_markup_text(Tree* tree, const uint8_t* at, const uint8_t* end, uint8_t** out) noexcept nogil:
    """Goes past a tag, comment or the like. Only a CDATA section has text to copy."""
    cdef const uint8_t* after = xml_aside(tree, at) if at[1] in b"!?" else xml_tag_end(tree, at)
    if after and after <= end and starts_cdata(tree, at):
        at += 9
        while at < after - 3:
            at = copy_normalised(at, after - 3, out, False)
    return after


cdef void xml_unescape_node(Tree* tree, Node* node) noexcept nogil:
    cdef Value* value = &node.value
    cdef const uint8_t* at = value.data
    cdef const uint8_t* end = at + value.size
    cdef uint8_t* start = scratch_space(tree, 2 * <Py_ssize_t>value.size)
    cdef uint8_t* out = start
    if start == NULL:
        value.kind = ABSENT
        return
    while at and at < end:
        at = copy_ordinary(at, end, &out)
        if at == end:
            break
        if at[0] == c"&":
            at = xml_reference(tree, at, &out)
        elif at[0] == c"<" and at + 1 < end:
            at = copy_markup_text(tree, at, end, &out)
        else:
            at = copy_normalised(at, end, &out, node.traits & ATTRIBUTE)
    value.data, value.size, value.flags = start, out - start, value.flags | PADDED
