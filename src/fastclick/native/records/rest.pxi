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


cdef inline uint8_t* copy_key(uint8_t* out, const Name* plain) noexcept nogil:
    out[0] = c'"'
    memcpy(out + 1, plain.head, NAME_HEAD)
    memcpy(out + 1 + plain.size, b'":', 2)
    return out + plain.size + 3


cdef void emit_key(JsonWriter* writer, int32_t name) noexcept nogil:
    cdef const Names* names = &writer.tree.names
    cdef const Name* entry = &names.entries[name]
    if likely(entry.traits & PLAIN_NAME) and reserve(&writer.out, NAME_HEAD + 3):
        writer.out.size = copy_key(writer.out.data + writer.out.size, entry) - writer.out.data
    else:
        note_written(writer, put_json_string(&writer.out, name_text(names, name), entry.size))
        emit(writer, c":")


cdef inline bint emit_usual_member(JsonWriter* writer, const Node* node) noexcept nogil:
    """The fast path, for a leaf whose name and value need no escaping; false if nothing was written."""
    cdef const Name* name = &writer.tree.names.entries[node.name]
    cdef Py_ssize_t size = node.value.size
    cdef uint8_t* out
    if unlikely(not (name.traits & PLAIN_NAME and name.local == node.name and node.value.flags & PADDED)):
        return False
    if unlikely(node.shape != LEAF_NODE or node.traits & ESCAPED or not reserve(&writer.out, NAME_HEAD + size + 6)):
        return False
    out = copy_key(writer.out.data + writer.out.size, name)
    if node.value.kind == STRING:
        if unlikely(not copy_unescaped(out + 1, node.value.data, size)):
            return False
        out[0] = out[size + 1] = c'"'
        size += 2
    elif node.value.kind == NUMBER and size <= 32:
        memcpy(out, node.value.data, 32)
    else:
        return False
    out[size] = c","
    writer.out.size = out + size + 1 - writer.out.data
    return True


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


cdef inline int32_t first_unused(const Tree* tree, int32_t parent) noexcept nogil:
    """The parent's `end` if it has no such child."""
    cdef int32_t index = parent + 1, end = tree.nodes[parent].end
    while index < end and is_spent(tree, &tree.nodes[index]):
        index = next_sibling(tree.nodes, index)
    return index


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
    found = emit_members(writer, index, index + 1)
    emit_closing(writer, c"}")
    return found


cdef inline void emit_own_value(JsonWriter* writer, int32_t index) noexcept nogil:
    """Plain ASCII from JSON input is copied, with its quotes."""
    cdef Tree* tree = writer.tree
    cdef const Value* value = value_of(tree, &tree.nodes[index])
    cdef int quote = value.kind == STRING
    if value.flags & CLEAN and not (index < tree.slots_end or tree.is_xml or tree.nodes[index].traits & DECODED):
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


cdef bint emit_members(JsonWriter* writer, int32_t parent, int32_t first) noexcept nogil:
    """Writes no braces. The children before `first` are known to be spent. False if no member was written."""
    cdef Tree* tree = writer.tree
    cdef Py_ssize_t before = writer.out.size
    cdef Node* node = &tree.nodes[parent]
    cdef bint linked = tree.is_xml
    if linked:
        link_namesakes(tree, parent)
        first = parent + 1  # a spent element may head a list of repeats
    if emit_each_member(writer, parent, first, linked) and writer.out.size > before:
        # A null that is left out must still override an earlier member of its name.
        writer.out.size = before
        link_namesakes(tree, parent)
        emit_each_member(writer, parent, first, True)
    if has_own_text(tree, node) and not (writer.unused_only and was_used(tree, node, USED_TEXT)):
        keep(tree, &writer.out, b'"#text":', 8)
        emit_value(writer, value_of(tree, node))
        emit(writer, c",")
    return writer.out.size > before


cdef bint emit_each_member(JsonWriter* writer, int32_t parent, int32_t index, bint linked) noexcept nogil:
    """True if it gave up at a JSON null, to be called again with namesakes linked."""
    cdef Tree* tree = writer.tree
    cdef Py_ssize_t start = writer.out.size, scrubbed = writer.scrubbed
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
    if not repeats and likely(emit_usual_member(writer, &tree.nodes[index])):
        return
    emit_key(writer, tree.names.entries[tree.nodes[index].name].local)
    found = emit_repeats(writer, index) if repeats else emit_node(writer, index)
    if found or writer.keeps_nulls and not is_partly_used(writer, &tree.nodes[index]):
        emit(writer, c",")
    else:
        writer.out.size = before


cdef inline Value written_json(const JsonWriter* writer, int kind) noexcept nogil:
    return Value(writer.out.data, writer.out.size, ABSENT if writer.tree.out_of_memory else kind, CLEAN | PADDED, 0)
