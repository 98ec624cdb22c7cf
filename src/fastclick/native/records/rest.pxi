# Writes nodes as JSON: what a row left unused, and XML elements, which have no JSON text of their own.
# Every member and item is written with a comma after it; closing the container overwrites the last.

cdef struct JsonWriter:
    Tree* tree
    Buffer out
    bint unused_only
    bint keeps_nulls
    Py_ssize_t scrubbed


cdef inline void emit(JsonWriter* writer, uint8_t byte) noexcept nogil:
    keep(writer.tree, &writer.out, &byte, 1)


cdef inline void emit_closing(JsonWriter* writer, uint8_t bracket) noexcept nogil:
    if writer.out.size and writer.out.data[writer.out.size - 1] == c",":
        writer.out.size -= 1
    emit(writer, bracket)


cdef inline void note_written(JsonWriter* writer, int outcome) noexcept nogil:
    if unlikely(outcome < 0):
        writer.tree.out_of_memory = True
    writer.scrubbed += outcome > 0


cdef inline void emit_value(JsonWriter* writer, const Value* value) noexcept nogil:
    if value.kind == ABSENT:
        keep(writer.tree, &writer.out, b"null", 4)
    else:
        note_written(writer, put_json(&writer.out, value))


cdef inline void emit_key(JsonWriter* writer, int32_t name) noexcept nogil:
    cdef const Names* names = &writer.tree.names
    cdef const Name* entry = &names.entries[name]
    cdef uint8_t* out
    if likely(entry.traits & PLAIN_NAME) and reserve(&writer.out, NAME_HEAD + 3):
        out = writer.out.data + writer.out.size
        out[0] = c'"'
        memcpy(out + 1, entry.head, NAME_HEAD)
        memcpy(out + 1 + entry.size, b'":', 2)
        writer.out.size += entry.size + 3
    else:
        note_written(writer, put_json_string(&writer.out, name_text(names, name), entry.size))
        emit(writer, c":")


cdef void link_namesakes(Tree* tree, int32_t parent) noexcept nogil:
    cdef Node* nodes = tree.nodes
    cdef Name* entries = tree.names.entries
    cdef int32_t index = parent + 1, local, last
    while index < nodes[parent].end:
        local = entries[nodes[index].name].local
        last = entries[local].last_node
        nodes[index].namesake = 0
        # `last` may be left from another record or parent, so it counts only if it really is such a sibling.
        if parent < last < index and nodes[last].parent == parent and entries[nodes[last].name].local == local:
            nodes[last].namesake = index
            nodes[index].traits |= REPEAT
        entries[local].last_node = index
        index = next_sibling(nodes, index)


cdef inline bint is_spent(const Tree* tree, const Node* node) noexcept nogil:
    return node.traits & HIDDEN or was_used(tree, node, USED_WHOLE)


cdef inline bint is_partly_used(const JsonWriter* writer, const Node* node) noexcept nogil:
    return writer.unused_only and (node.mark >= writer.tree.stamp or node.traits & HOLDS_HIDDEN)


cdef inline bint has_unused(const Tree* tree, int32_t parent) noexcept nogil:
    cdef int32_t index = parent + 1, end = tree.nodes[parent].end
    while index < end:
        if not is_spent(tree, &tree.nodes[index]):
            return True
        index = next_sibling(tree.nodes, index)
    return has_own_text(tree, &tree.nodes[parent])


cdef inline bint has_own_text(const Tree* tree, const Node* node) noexcept nogil:
    return tree.is_xml and node.value.kind == STRING


cdef bint has_attributes_within(const Tree* tree, int32_t element) noexcept nogil:
    cdef int32_t index
    for index in range(element + 1, tree.nodes[element].end):
        if tree.nodes[index].traits & ATTRIBUTE:
            return True
    return False


cdef bint emit_node(JsonWriter* writer, int32_t index) noexcept nogil:
    """False if it has no value left; what was written is then null, or an empty container."""
    cdef Tree* tree = writer.tree
    cdef Node* node = &tree.nodes[index]
    cdef bint whole = not is_partly_used(writer, node), found
    if writer.unused_only and is_spent(tree, node):
        keep(tree, &writer.out, b"null", 4)
        return False
    if node.shape == ARRAY_NODE and not whole:
        return emit_items(writer, index)
    if node.shape == LEAF_NODE or whole and is_written_as_is(tree, index):
        emit_own_value(writer, index)
        return node.value.kind != ABSENT
    emit(writer, c"{")
    found = emit_members(writer, index)
    emit_closing(writer, c"}")
    return found


cdef inline void emit_own_value(JsonWriter* writer, int32_t index) noexcept nogil:
    """Plain ASCII from JSON input is copied, with its quotes."""
    cdef Tree* tree = writer.tree
    cdef const Value* value = value_of(tree, &tree.nodes[index])
    cdef int quote = value.kind == STRING
    if value.flags & CLEAN and index >= tree.slots_end and not tree.is_xml:
        keep(tree, &writer.out, value.data - quote, value.size + 2 * quote)
    else:
        emit_value(writer, value)


cdef inline bint is_written_as_is(const Tree* tree, int32_t index) noexcept nogil:
    """JSON has its own text. So has mixed content, as in `H<sub>2</sub>O`, unless that would lose attributes."""
    if tree.is_xml:
        return tree.nodes[index].value.kind == STRING and not has_attributes_within(tree, index)
    return tree.nodes[index].value.data != NULL


cdef bint emit_items(JsonWriter* writer, int32_t array) noexcept nogil:
    """Used items become null, so that the others keep their positions."""
    cdef int32_t index = array + 1
    cdef bint found = False
    emit(writer, c"[")
    while index < writer.tree.nodes[array].end:
        found |= emit_node(writer, index)
        emit(writer, c",")
        index = next_sibling(writer.tree.nodes, index)
    emit_closing(writer, c"]")
    return found


cdef bint emit_repeats(JsonWriter* writer, int32_t index) noexcept nogil:
    cdef bint found = False
    emit(writer, c"[")
    while index:
        found |= emit_node(writer, index)
        emit(writer, c",")
        index = writer.tree.nodes[index].namesake
    emit_closing(writer, c"]")
    return found


cdef bint emit_members(JsonWriter* writer, int32_t parent) noexcept nogil:
    """Writes no braces. False if no member was written."""
    cdef Tree* tree = writer.tree
    cdef Py_ssize_t before = writer.out.size
    cdef Node* node = &tree.nodes[parent]
    cdef bint linked = tree.is_xml
    if linked:
        link_namesakes(tree, parent)
    if emit_each_member(writer, parent, linked) and writer.out.size > before:
        # A null that is left out must still override an earlier member of its name.
        writer.out.size = before
        link_namesakes(tree, parent)
        emit_each_member(writer, parent, True)
    if has_own_text(tree, node) and not (writer.unused_only and was_used(tree, node, USED_TEXT)):
        keep(tree, &writer.out, b'"#text":', 8)
        emit_value(writer, value_of(tree, node))
        emit(writer, c",")
    return writer.out.size > before


cdef bint emit_each_member(JsonWriter* writer, int32_t parent, bint linked) noexcept nogil:
    """True if it gave up at a JSON null, to be called again with namesakes linked."""
    cdef Tree* tree = writer.tree
    cdef Py_ssize_t start = writer.out.size, scrubbed = writer.scrubbed
    cdef int32_t index = parent + 1
    cdef const Node* node
    while index < tree.nodes[parent].end:
        node = &tree.nodes[index]
        if tree.is_xml:
            if not node.traits & REPEAT:
                emit_member(writer, index, node.namesake != 0)
        elif not (writer.unused_only and is_spent(tree, node)):
            if linked and node.namesake and index >= tree.slots_end:
                pass
            elif node.value.kind != ABSENT or writer.keeps_nulls:
                emit_member(writer, index, False)
            elif not linked and index >= tree.slots_end and writer.out.size > start:
                writer.scrubbed = scrubbed
                return True
        index = next_sibling(tree.nodes, index)
    return False


cdef inline void emit_member(JsonWriter* writer, int32_t index, bint repeats) noexcept nogil:
    cdef Tree* tree = writer.tree
    cdef Py_ssize_t before = writer.out.size
    cdef bint found
    if not repeats and writer.unused_only and is_spent(tree, &tree.nodes[index]):
        return
    emit_key(writer, tree.names.entries[tree.nodes[index].name].local)
    found = emit_repeats(writer, index) if repeats else emit_node(writer, index)
    if found or writer.keeps_nulls and not is_partly_used(writer, &tree.nodes[index]):
        emit(writer, c",")
    else:
        writer.out.size = before


cdef inline Value written_json(const JsonWriter* writer, int kind) noexcept nogil:
    return Value(writer.out.data, writer.out.size, ABSENT if writer.tree.out_of_memory else kind, CLEAN | PADDED, 0)
