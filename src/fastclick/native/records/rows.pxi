# A compiled plan.Selection, and the step that turns a record's tree into its rows, rest, rescues and faults.

import numpy as np

from fastclick.plan import Fault, Parsed, Pick, Selected
from fastclick.types import TEXT

cdef enum:
    FAULT_EXCERPT_BYTES = 100

cdef enum Gathering:
    GATHER_FIRST = 0  # the first node at the path
    GATHER_JSON       # several nodes become an array
    GATHER_ARRAY      # so does a single XML node


cdef struct PickedColumn:
    Node* node     # in the current row; see find_node
    Choice choice
    Gathering gathering
    bint rescues
    int use        # USED_WHOLE, or 0 if the field stays in the rest
    int32_t name
    Column column


cdef struct ValueFault:
    int32_t row
    int32_t pick
    int code
    int32_t size
    uint8_t excerpt[FAULT_EXCERPT_BYTES]


cdef struct Rows:
    PickedColumn* picks
    int32_t pick_count
    Choice each       # has no paths for one row per record
    bint has_rest
    Column rest_column
    JsonWriter rest   # of the current row
    JsonWriter built  # one value that had to be put together
    int64_t layout    # for which the picks' nodes were found
    int32_t count
    Py_ssize_t rescued
    Buffer records    # of int32_t
    Buffer items      # of int32_t, for the current record
    Buffer faults     # of ValueFault


cdef int rows_setup(Tree* tree, Rows* rows, selection, spelling) except -1:
    cdef PickedColumn* picked
    cdef bint in_item = selection.each is not None
    rows.picks = <PickedColumn*>allocate(len(selection.picks), sizeof(PickedColumn))
    for pick in selection.picks:
        picked = &rows.picks[rows.pick_count]
        rows.pick_count += 1
        compile_choice(tree, &picked.choice, pick.paths, in_item, False)
        column_setup(&picked.column, pick, spelling)
        picked.rescues, picked.use = pick.rescue, USED_WHOLE if pick.consumes else 0
        picked.name = lasting_name(tree, pick.name) if pick.rescue else 0
        if pick.type.kind in ("json", "jsonb", "array"):
            picked.gathering = GATHER_ARRAY if pick.type.kind == "array" else GATHER_JSON
    if in_item:
        compile_choice(tree, &rows.each, [selection.each], False, True)
    rows.has_rest = selection.rest
    if rows.has_rest:
        column_setup(&rows.rest_column, Pick("rest", (), TEXT), spelling)
    rows.rest.tree = rows.built.tree = tree
    rows.rest.unused_only = rows.built.keeps_nulls = True
    rows.rest.keeps_nulls = not selection.picks
    return 0


cdef void rows_release(Rows* rows) noexcept:
    cdef int32_t index
    for index in range(rows.pick_count):
        choice_release(&rows.picks[index].choice)
        column_release(&rows.picks[index].column)
    free(rows.picks)
    choice_release(&rows.each)
    column_release(&rows.rest_column)
    release(&rows.rest.out)
    release(&rows.built.out)
    release(&rows.records)
    release(&rows.items)
    release(&rows.faults)


# One value

cdef void note_fault(Tree* tree, Rows* rows, PickedColumn* pick, const Value* value, int code) noexcept nogil:
    cdef ValueFault fault
    if pick.rescues:
        rows.rescued += 1
        if rows.has_rest and pick.use:
            emit_key(&rows.rest, pick.name)
            emit_value(&rows.rest, value)
            emit(&rows.rest, c",")
        return
    fault.row, fault.pick, fault.code = rows.count, pick - rows.picks, code
    fault.size = min(value.size, <int32_t>FAULT_EXCERPT_BYTES) if value.data else 0
    if fault.size:
        memcpy(fault.excerpt, value.data, fault.size)
    keep(tree, &rows.faults, &fault, sizeof(fault))


cdef inline bint offer(Tree* tree, Rows* rows, PickedColumn* pick, const Value* value) noexcept nogil:
    """Appends it, unless it counts as no value."""
    cdef int code
    if unlikely(not counts_as_value(&pick.choice, value)):
        return False
    code = column_append(&pick.column, value)
    if unlikely(code):
        note_fault(tree, rows, pick, value, code)
    return True


cdef inline void use_for(Tree* tree, const PickedColumn* pick, Node* node, int how) noexcept nogil:
    if likely(pick.use):
        use_node(tree, node, how)


cdef inline bint holds_json(const Value* text) noexcept nogil:
    return text.size and text.data[0] | 32 == c"{" and valid_json(text.data, text.size)  # or "["


cdef bint offer_node(Tree* tree, Rows* rows, PickedColumn* pick, int32_t index) noexcept nogil:
    cdef Node* node = &tree.nodes[index]
    cdef Value value
    cdef int how = USED_WHOLE
    if node.shape == LEAF_NODE or is_written_as_is(tree, index):
        value = value_of(tree, node)[0]
        # As in the rest, XML's text is a JSON string, so that `<a>x</a>` fits where `<a>x</a><a>y</a>` does.
        if tree.is_xml and pick.gathering == GATHER_JSON and not holds_json(&value):
            value.flags |= QUOTED
    elif node.value.kind == COMPOSITE or pick.gathering != GATHER_FIRST:
        rows.built.out.size = 0
        emit_node(&rows.built, index)
        value = written_json(&rows.built, COMPOSITE)
    else:
        value, how = value_of(tree, node)[0], USED_TEXT
    use_for(tree, pick, node, how)
    return offer(tree, rows, pick, &value)


cdef bint offer_gathered(Tree* tree, Rows* rows, PickedColumn* pick, int32_t first) noexcept nogil:
    """All the matches, as one array. Into a PostgreSQL array, an element with attributes gives its text."""
    cdef JsonWriter* writer = &rows.built
    cdef int32_t position
    cdef Node* node
    cdef Value value
    writer.out.size = 0
    emit(writer, c"[")
    for position in range(first, match_count(tree)):
        node = &tree.nodes[match_at(tree, position)]
        if pick.gathering == GATHER_ARRAY and node.shape != LEAF_NODE and has_own_text(tree, node):
            emit_value(writer, value_of(tree, node))
            use_for(tree, pick, node, USED_TEXT)
        else:
            emit_node(writer, match_at(tree, position))
            use_for(tree, pick, node, USED_WHOLE)
        emit(writer, c",")
    emit_closing(writer, c"]")
    value = written_json(writer, COMPOSITE)
    return offer(tree, rows, pick, &value)


cdef bint offer_context(Tree* tree, Rows* rows, PickedColumn* pick, Anchor anchor, int32_t number) noexcept nogil:
    cdef uint8_t digits[10]
    cdef int32_t name = tree.names.entries[tree.nodes[0].name].local
    cdef Value value = Value(NULL, 0, NUMBER, CLEAN, 0)
    if anchor == RECORD_NAME:
        value = Value(name_text(&tree.names, name), tree.names.entries[name].size, STRING, QUOTED, 0)
    else:
        while number:
            value.size += 1
            digits[10 - value.size] = c"0" + number % 10
            number //= 10
        value.data = &digits[10 - value.size]
    return offer(tree, rows, pick, &value)


cdef bint offer_path(
    Tree* tree, Rows* rows, PickedColumn* pick, Path* path, int32_t item, int32_t number
) noexcept nogil:
    cdef int32_t first, found
    if path.anchor >= RECORD_NAME:
        return offer_context(tree, rows, pick, path.anchor, number)
    if pick.gathering == GATHER_FIRST:
        first = first_node(tree, path, item)
        return first >= 0 and offer_node(tree, rows, pick, first)
    first = follow_path(tree, path, item)
    found = match_count(tree) - first
    if found == 0:
        return False
    if found > 1 or is_lone_item(tree, pick, path, match_at(tree, first)):
        return offer_gathered(tree, rows, pick, first)
    return offer_node(tree, rows, pick, match_at(tree, first))


cdef bint is_lone_item(const Tree* tree, const PickedColumn* pick, const Path* path, int32_t index) noexcept nogil:
    """Whether one match stands for a list of one: an XML element, or a JSON member of the only item of an array."""
    cdef const Node* node = &tree.nodes[index]
    if pick.gathering != GATHER_ARRAY or node.traits & ATTRIBUTE:
        return False
    if tree.is_xml:
        return node.value.kind != ABSENT or node.shape != LEAF_NODE
    if node.value.kind == ABSENT or node.value.kind == COMPOSITE or path.length == 0:
        return False
    return path.steps[path.length - 1].any_depth or tree.nodes[tree.nodes[node.parent].parent].shape == ARRAY_NODE


cdef void add_value(Tree* tree, Rows* rows, PickedColumn* pick, int32_t item, int32_t number) noexcept nogil:
    cdef Path* path
    cdef int32_t index
    for index in range(pick.choice.count):
        path = &pick.choice.paths[index]
        if tree.children[path.table][path.shortcut] and offer_path(tree, rows, pick, path, item, number):
            return
    column_append_null(&pick.column)


cdef inline Node* find_node(Tree* tree, const PickedColumn* pick) noexcept nogil:
    """The usual case, or NULL: the first path that leads anywhere is one step to one node."""
    cdef const Path* path = pick.choice.paths
    cdef const Path* end = path + pick.choice.count
    cdef Gathering simplest = GATHER_FIRST if tree.is_xml else GATHER_JSON  # that takes a leaf as it is
    cdef int32_t child
    while path < end:
        child = tree.children[path.table][path.shortcut]
        if likely(child):
            return &tree.nodes[child] if likely(child > 0 and pick.gathering <= simplest) else NULL
        path += 1
    return &tree.nothing


cdef inline bint decides_value(const PickedColumn* pick, const Node* node) noexcept nogil:
    if unlikely(node == NULL or node.shape != LEAF_NODE):
        return False
    return likely(pick.choice.count == 1) or node.value.kind != ABSENT and node.value.size and not node.traits & ESCAPED


cdef inline void add_values(Tree* tree, Rows* rows, int32_t item, int32_t number) noexcept nogil:
    """In two passes: the first only loads, so its chains of look-ups overlap instead of waiting for the appends."""
    cdef PickedColumn* pick = rows.picks
    cdef PickedColumn* end = pick + rows.pick_count
    cdef Node* node
    cdef int code
    if number or rows.layout != tree.layout:
        rows.layout = tree.layout
        while pick < end:
            pick.node = find_node(tree, pick)
            pick += 1
        pick = rows.picks
    while pick < end:
        node = pick.node
        if likely(decides_value(pick, node)):
            use_for(tree, pick, node, USED_WHOLE)
            if node.value.kind == ABSENT:
                column_append_null(&pick.column)
            else:
                code = column_append(&pick.column, value_of(tree, node))
                if unlikely(code):
                    note_fault(tree, rows, pick, &node.value, code)
        else:
            add_value(tree, rows, pick, item, number)
        pick += 1


# One row

cdef inline void add_rest(Tree* tree, Rows* rows, int32_t item) noexcept nogil:
    cdef JsonWriter* writer = &rows.rest
    cdef const Node* node = &tree.nodes[item]
    cdef int32_t first = first_unused(tree, item)
    cdef Value value
    if (first < node.end or has_own_text(tree, node)) and node.shape != ARRAY_NODE:
        if not was_used(tree, node, USED_WHOLE):
            emit_members(writer, item, first)
    if likely(writer.out.size <= 1 and not writer.keeps_nulls):
        column_append_null(&rows.rest_column)
        return
    emit_closing(writer, c"}")
    value = written_json(writer, STRING)
    column_append(&rows.rest_column, &value)


cdef void add_row(Tree* tree, Rows* rows, int32_t item, int32_t number) noexcept nogil:
    tree.stamp += STAMP_STEP
    if rows.has_rest:
        rows.rest.out.size = 0
        emit(&rows.rest, c"{")
    add_values(tree, rows, item, number)
    if rows.has_rest:
        add_rest(tree, rows, item)
    rows.count += 1


cdef void add_empty_row(Rows* rows) noexcept nogil:
    cdef int32_t index
    for index in range(rows.pick_count):
        column_append_null(&rows.picks[index].column)
    if rows.has_rest:
        column_append_null(&rows.rest_column)
    rows.count += 1


cdef void collect_items(Tree* tree, Rows* rows, const Path* path) noexcept nogil:
    """A JSON array gives its items, a null gives none, and anything else is one item."""
    cdef int32_t first = follow_path(tree, path, 0), position, index, item
    for position in range(first, match_count(tree)):
        index = match_at(tree, position)
        use_node(tree, &tree.nodes[index], 0)
        if tree.nodes[index].shape == ARRAY_NODE:
            item = index + 1
            while item < tree.nodes[index].end:
                keep(tree, &rows.items, &item, sizeof(int32_t))
                item = next_sibling(tree.nodes, item)
        elif tree.is_xml or tree.nodes[index].value.kind != ABSENT:
            keep(tree, &rows.items, &index, sizeof(int32_t))


cdef void add_item_rows(Tree* tree, Rows* rows, int32_t record) noexcept nogil:
    cdef int32_t position, item
    tree.stamp += STAMP_STEP
    rows.items.size = 0
    for position in range(rows.each.count):
        if rows.items.size == 0:
            collect_items(tree, rows, &rows.each.paths[position])
    for position in range(rows.items.size >> 2):
        item = (<const int32_t*>rows.items.data)[position]
        index_children(tree, item, tree.children[0])
        add_row(tree, rows, item, position + 1)
        keep(tree, &rows.records, &record, sizeof(int32_t))


# One block

cdef drain_numbers(Buffer* buffer, dtype):
    numbers = np.frombuffer(bytearray(buffer.data[:buffer.size]) if buffer.size else bytearray(), dtype)
    buffer.size = 0
    return numbers


cdef str excerpt_of(const uint8_t* data, Py_ssize_t size):
    text = data[:min(size, <Py_ssize_t>FAULT_EXCERPT_BYTES)].decode("utf-8", "replace").replace("\0", "")
    return re.sub(r"[\r\n]\s*", " ", text)


cdef list drain_faults(Rows* rows, picks):
    cdef const ValueFault* fault
    cdef size_t index
    faults = []
    for index in range(rows.faults.size // sizeof(ValueFault)):
        fault = <const ValueFault*>rows.faults.data + index
        reason = fault_reason(&rows.picks[fault.pick].column, fault.code)
        faults.append(Fault(fault.row, picks[fault.pick].name, reason, excerpt_of(fault.excerpt, fault.size)))
    rows.faults.size = 0
    return faults


cdef finish_rows(Rows* rows, selection):
    cdef Py_ssize_t scrubbed = rows.rest.scrubbed + rows.built.scrubbed, rescued = rows.rescued
    cdef int32_t index
    faults = drain_faults(rows, selection.picks)
    columns = []
    for index in range(rows.pick_count):
        scrubbed += rows.picks[index].column.scrubbed
        columns.append(column_finish(&rows.picks[index].column))
    if rows.has_rest:
        columns.append(column_finish(&rows.rest_column))
    rows.count = rows.rescued = rows.rest.scrubbed = rows.built.scrubbed = 0
    records = drain_numbers(&rows.records, np.int32) if rows.each.count else None
    return Selected(columns, records, faults, scrubbed, rescued)
