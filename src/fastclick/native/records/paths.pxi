# The paths of plan.Pick: compiled to steps, and followed through a record's tree.

import re

cdef enum Anchor:
    AT_ITEM = 0
    AT_RECORD = 1
    RECORD_NAME
    ITEM_NUMBER


cdef struct PathStep:
    int32_t field
    int32_t name     # as the path spells it, which wins where several names fold to the field
    int32_t ordinal  # from 1, if the step is a number
    bint any_depth


cdef struct Path:
    int32_t shortcut  # its field, if it is one step to a child; else NO_SHORTCUT
    int32_t table     # of Tree.children
    Anchor anchor
    int32_t length
    PathStep* steps
    int64_t record    # for which `found` holds, so that a path from the record is not followed again for each item
    int32_t found


cdef struct Choice:
    Path* paths  # the first that has a value
    int32_t count
    bint skips_empty


cdef object PATH_STEP = re.compile("(/*)([^/]+)")


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(max(count, <size_t>1), size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef list path_readings(Tree* tree, str text, bint in_item):
    """What a path may mean, as (anchor, steps). A JSON key or a CSV header may itself look like a path."""
    cdef Anchor start = AT_ITEM if in_item else AT_RECORD
    literal = [] if tree.is_xml else [(start, [(False, text)])]
    if text == "$index":
        return [(ITEM_NUMBER, [])] if in_item else literal
    if text == "$record":
        return literal or [(RECORD_NAME, [])]
    steps = [
        (len(slashes) > 1, name)
        for slashes, name in PATH_STEP.findall(text)
        if name != "." and not (tree.is_xml and name == "#text")
    ]
    if text == ".":
        return [(start, steps)]
    if not steps and literal or steps == [(False, text)]:
        return [(start, [(False, text)])]
    return [*literal, (AT_RECORD if text.startswith("/") else start, steps)]


cdef int compile_path(Tree* tree, Path* path, Anchor anchor, list steps, bint enters_last) except -1:
    cdef PathStep* step
    path.steps = <PathStep*>allocate(len(steps), sizeof(PathStep))
    path.anchor, path.table, path.shortcut = anchor, anchor != AT_ITEM, NO_SHORTCUT
    for any_depth, name in steps:
        step = &path.steps[path.length]
        path.length += 1
        step.field, step.name, step.any_depth = add_field(tree, name), lasting_name(tree, name), any_depth
        step.ordinal = int(name) if name.isascii() and name.isdigit() and len(name) < 10 else 0
        tree.opens_all |= step.any_depth
        if enters_last or path.length < len(steps):
            tree.fields.entries[step.field].traits |= OPENED
    if path.length == 1 and not path.steps[0].any_depth:
        path.shortcut = path.steps[0].field
    return 0


cdef int compile_choice(Tree* tree, Choice* choice, paths, bint in_item, bint enters_last) except -1:
    readings = [reading for text in paths for reading in path_readings(tree, text, in_item)]
    choice.paths = <Path*>allocate(len(readings), sizeof(Path))
    choice.skips_empty = len(paths) > 1
    for anchor, steps in readings:
        choice.count += 1
        compile_path(tree, &choice.paths[choice.count - 1], anchor, steps, enters_last)
    return 0


cdef void choice_release(Choice* choice) noexcept nogil:
    cdef int32_t index
    for index in range(choice.count):
        free(choice.paths[index].steps)
    free(choice.paths)


cdef inline void index_children(Tree* tree, int32_t parent, int32_t* table) noexcept nogil:
    """Fills a table of the parent's child for each field: 0 if it has none, SEVERAL if the path must be followed."""
    cdef const Node* nodes = tree.nodes
    cdef int32_t index = parent + 1, end = nodes[parent].end, field
    memset(table, 0xFF if nodes[parent].shape == ARRAY_NODE else 0, tree.fields.count * sizeof(int32_t))
    table[NO_SHORTCUT] = SEVERAL
    while index < end:
        field = nodes[index].field
        if likely(field != NO_FIELD):
            table[field] = SEVERAL if unlikely(table[field]) else index
        index = next_sibling(nodes, index)


cdef inline bint has_last_layout(const Tree* tree) noexcept nogil:
    cdef const uint64_t* last = <const uint64_t*>tree.last_layout.data
    cdef uint64_t difference = 0
    cdef int32_t index
    if tree.last_layout.size != tree.count * <Py_ssize_t>sizeof(uint64_t):
        return False
    for index in range(tree.slots_end, tree.count):
        difference |= last[index] ^ load_word(&tree.nodes[index].field)
    return difference == 0


cdef inline void index_record(Tree* tree) noexcept nogil:
    """Most records are laid out like the last one, and then all that was looked up for it still holds."""
    cdef int32_t index
    if likely(has_last_layout(tree)):
        return
    forget_layout(tree)
    index_children(tree, 0, tree.children[1])
    if reserve(&tree.last_layout, tree.count * sizeof(uint64_t)):
        tree.last_layout.size = tree.count * sizeof(uint64_t)
        for index in range(tree.slots_end, tree.count):
            (<uint64_t*>tree.last_layout.data)[index] = load_word(&tree.nodes[index].field)


cdef inline int32_t next_sibling(const Node* nodes, int32_t index) noexcept nogil:
    # A predicted branch lets the CPU run ahead, where loading `end` would make each step wait for the last.
    if likely(nodes[index].shape == LEAF_NODE):
        return index + 1
    return nodes[index].end


cdef inline int32_t match_count(const Tree* tree) noexcept nogil:
    return tree.matches.size >> 2


cdef inline int32_t match_at(const Tree* tree, int32_t position) noexcept nogil:
    return (<const int32_t*>tree.matches.data)[position]


cdef inline void add_match(Tree* tree, int32_t index) noexcept nogil:
    keep(tree, &tree.matches, &index, sizeof(int32_t))


cdef void match_member(Tree* tree, int32_t parent, const PathStep* step) noexcept nogil:
    """Of an object's members that match: a declared slot, else one spelled as in the path, else the last."""
    cdef Node* nodes = tree.nodes
    cdef int32_t index = parent + 1, best = 0, best_rank = 0, rank
    while index < nodes[parent].end:
        if nodes[index].field == step.field:
            rank = 2 * (index < tree.slots_end) + (nodes[index].name == step.name)
            if rank >= best_rank:
                if best >= tree.slots_end and nodes[best].name == nodes[index].name:
                    hide_node(tree, best)
                best, best_rank = index, rank
        index = next_sibling(nodes, index)
    if best:
        add_match(tree, best)


cdef void match_elements(Tree* tree, int32_t parent, const PathStep* step) noexcept nogil:
    """An element's children and attributes that match; if any is spelled as in the path, only those."""
    cdef const Node* nodes = tree.nodes
    cdef Py_ssize_t before = tree.matches.size
    cdef int32_t index = parent + 1
    cdef bint exact = False
    while index < nodes[parent].end:
        if nodes[index].field == step.field:
            if not exact and nodes[index].name == step.name:
                exact, tree.matches.size = True, before
            if not exact or nodes[index].name == step.name:
                add_match(tree, index)
        index = next_sibling(nodes, index)


cdef void match_children(Tree* tree, int32_t parent, const PathStep* step) noexcept nogil:
    """A name applied to an array is applied to each of its items."""
    cdef int32_t index = parent + 1, ordinal = 1
    if tree.is_xml:
        match_elements(tree, parent, step)
    elif tree.nodes[parent].shape != ARRAY_NODE:
        match_member(tree, parent, step)
    else:
        while index < tree.nodes[parent].end:
            if step.ordinal == 0:
                match_children(tree, index, step)
            elif step.ordinal == ordinal:
                add_match(tree, index)
                return
            ordinal += 1
            index = next_sibling(tree.nodes, index)


cdef bint is_overridden(const Tree* tree, int32_t member) noexcept nogil:
    cdef int32_t index = tree.nodes[member].end
    while index < tree.nodes[tree.nodes[member].parent].end:
        if tree.nodes[index].name == tree.nodes[member].name:
            return True
        index = next_sibling(tree.nodes, index)
    return False


cdef void step_to_descendants(Tree* tree, const PathStep* step, int32_t first, int32_t last) noexcept nogil:
    cdef const Node* nodes = tree.nodes
    cdef int32_t position, ancestor, index, searched = 0, field = step.field
    for position in range(first, last):
        ancestor = match_at(tree, position)
        for index in range(max(ancestor + 1, searched), nodes[ancestor].end):
            if unlikely(nodes[index].field == field) and (tree.is_xml or not is_overridden(tree, index)):
                add_match(tree, index)
        searched = max(searched, nodes[ancestor].end)


cdef void step_to_children(Tree* tree, const PathStep* step, int32_t first, int32_t last) noexcept nogil:
    cdef int32_t position, index, before, ordinal = 0, parent = -1
    cdef const Node* node
    for position in range(first, last):
        index, before = match_at(tree, position), match_count(tree)
        node = &tree.nodes[index]
        if node.shape != LEAF_NODE:
            match_children(tree, index, step)
        # A number also counts repeated elements, and a JSON scalar is its own first item.
        ordinal = ordinal + 1 if node.parent == parent else 1
        parent = node.parent
        if (
            ordinal == step.ordinal and index and before == match_count(tree)
            and (tree.is_xml or node.value.kind != COMPOSITE)
        ):
            add_match(tree, index)


cdef int32_t follow_path(Tree* tree, const Path* path, int32_t item) noexcept nogil:
    """Leaves the nodes at the path in `tree.matches`, from the position returned to its end."""
    cdef int32_t first = 0, last, number = 0, child = SEVERAL
    tree.matches.size = 0
    if path.length and not path.steps[0].any_depth:
        child = tree.children[path.table][path.steps[0].field]
    if child == SEVERAL:
        add_match(tree, item if path.anchor == AT_ITEM else 0)
    elif child:
        add_match(tree, child)
        number = 1
    while number < path.length and first < match_count(tree):
        last = match_count(tree)
        if path.steps[number].any_depth:
            step_to_descendants(tree, &path.steps[number], first, last)
        else:
            step_to_children(tree, &path.steps[number], first, last)
        first = last
        number += 1
    return first


cdef inline int32_t first_node(Tree* tree, Path* path, int32_t item) noexcept nogil:
    """The first node at the path; -1 if there is none."""
    cdef int32_t found = tree.children[path.table][path.shortcut]
    if likely(found != SEVERAL):
        return found or -1
    if path.anchor == AT_ITEM or path.record != tree.record:
        found = follow_path(tree, path, item)
        path.record, path.found = tree.record, match_at(tree, found) if found < match_count(tree) else -1
    return path.found


cdef inline bint counts_as_value(const Choice* choice, const Value* value) noexcept nogil:
    return value.kind != ABSENT and not (choice.skips_empty and value.kind == STRING and value.size == 0)
